"""MegaDetector's batch output format, which AddaxAI and Timelapse also use."""
