"""Read and write tables in the formats that spreadsheets use."""
