# Run camtrapR and overlap on the surveys that against_r.py wrote, and write results.json.
# Rscript benchmarks/against_r.R DIRECTORY

suppressMessages({library(lubridate); library(camtrapR); library(overlap)})
arguments <- commandArgs(TRUE)

results <- lapply(list.dirs(arguments[1], recursive = FALSE), function(directory) {
  read_table <- function(name, ...) read.csv(file.path(directory, name), na.strings = c("", "NA"), ...)
  stations <- read_table("stations.csv")
  photos <- read_table("photos.csv")
  photos$DateTimeOriginal <- ymd_hms(photos$DateTimeOriginal)
  filter_records <- function(from) filterRecordTable(
    photos, minDeltaTime = 30, deltaTimeComparedTo = from, stationCol = "Station",
    cameraCol = "Camera", camerasIndependent = FALSE, timeZone = "UTC", quiet = TRUE)
  format_events <- function(from) with(filter_records(from), paste(Station, Species, Date, Time, delta.time.secs))
  build_operation <- function(...) cameraOperation(
    stations, cameraCol = "Camera", setupCol = "Setup", retrievalCol = "Retrieval",
    hasProblems = TRUE, dateFormat = "ymd HMS", ...)
  by_site <- build_operation(byCamera = FALSE, allCamsOn = FALSE, camerasIndependent = TRUE)
  build_history <- function(table, effort, camOp) detectionHistory(
    table, "fox", camOp, occasionLength = 5, includeEffort = effort, timeZone = "UTC")$detection_history
  format_rows <- function(matrix) apply(matrix, 1, paste, collapse = " ")
  independent_records <- filter_records("lastIndependentRecord")

  # The exports of camtrap-al must be usable without modification.
  read_matrix <- function(name) as.matrix(read_table(name, row.names = 1, check.names = FALSE))
  exported_history <- build_history(read_table("record_table.csv"), TRUE, read_matrix("camera_operation.csv"))
  stopifnot(identical(exported_history, build_history(independent_records, TRUE, by_site)))
  y <- read_matrix("detection_history.csv")
  stopifnot(is.finite(unmarked::occu(~1 ~1, unmarked::unmarkedFrameOccu(y))@AIC))
  fit <- spOccupancy::PGOcc(~1, ~1, list(y = y), n.samples = 50, verbose = FALSE)
  stopifnot(is.finite(fit$beta.samples))

  radians <- lapply(split(independent_records$Time, independent_records$Species), function(times) period_to_seconds(hms(times)) / 86400 * 2 * pi)
  list(
    events = list(`last-independent-record` = format_events("lastIndependentRecord"), `last-record` = format_events("lastRecord")),
    by_camera = as.list(format_rows(build_operation(byCamera = TRUE))),
    by_site = as.list(format_rows(by_site)),
    history = list(all = as.list(format_rows(build_history(independent_records, TRUE, by_site))), nothing = as.list(format_rows(build_history(independent_records, FALSE, by_site)))),
    overlap = list(
      deer = overlapEst(radians$fox, radians$deer, type = "Dhat4")[[1]],
      marten = overlapEst(radians$fox, radians$marten, type = "Dhat1")[[1]]))
})
jsonlite::write_json(results, file.path(arguments[1], "results.json"), auto_unbox = TRUE, digits = 6, pretty = TRUE)
