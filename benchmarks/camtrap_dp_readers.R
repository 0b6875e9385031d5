# Read a Camtrap DP export with the installed versions of camtrapR, camtrapdp and camtraptor.
# Rscript benchmarks/camtrap_dp_readers.R PACKAGE STANDARD
# STANDARD has the standard's schemas, in the directories 1.0 and 1.0.2.

arguments <- commandArgs(TRUE)
get_package_path <- function(name) file.path(arguments[1], name)
print_result <- function(package, ...) cat(package, format(packageVersion(package)), "read", ..., "\n")

# Write a copy of the descriptor `name` with inlined schemas, for offline use. Return its path.
write_offline_descriptor <- function(name) {
  descriptor <- jsonlite::read_json(get_package_path(name))
  for (i in seq_along(descriptor$resources)) {
    schema <- sub(".*/camtrap-dp/", "", descriptor$resources[[i]]$schema)
    descriptor$resources[[i]]$schema <- jsonlite::read_json(file.path(arguments[2], schema))
  }
  output_path <- tempfile(tmpdir = arguments[1], fileext = ".json")
  jsonlite::write_json(descriptor, output_path, auto_unbox = TRUE, digits = NA)
  output_path
}
current_descriptor <- write_offline_descriptor("datapackage.json")
legacy_descriptor <- write_offline_descriptor("datapackage-1.0.json")
media_count <- nrow(read.csv(get_package_path("media.csv")))
observation_count <- nrow(read.csv(get_package_path("observations.csv")))

dataset <- camtrapdp::read_camtrapdp(current_descriptor)
joined <- merge(camtrapdp::media(dataset), camtrapdp::observations(dataset), by = "mediaID")
stopifnot(nrow(camtrapdp::media(dataset)) == media_count, joined$eventID.x == joined$eventID.y)
print_result("camtrapdp", media_count, "photos, each in its own event")

dataset <- if (packageVersion("camtrapR") >= "3.1") camtrapR::readCamtrapDP(current_descriptor) else do.call(
  camtrapR::readcamtrapDP,
  as.list(get_package_path(c("deployments.csv", "media.csv", "observations.csv", "datapackage.json"))))
stopifnot(nrow(dataset$recordTable) == observation_count)
print_result("camtrapR", nrow(dataset$CTtable), "stations and", observation_count, "records")

counts <- if (packageVersion("camtraptor") >= "1.0") {
  camtraptor::summarize_observations(camtraptor::read_camtrapdp(current_descriptor), group_by = "scientificName")
} else {
  camtraptor::get_n_obs(camtraptor::read_camtrap_dp(legacy_descriptor))
}
species_count <- length(na.omit(unique(counts$scientificName)))
stopifnot(species_count == length(jsonlite::read_json(current_descriptor)$taxonomic))
print_result("camtraptor", species_count, "species")
unlink(c(current_descriptor, legacy_descriptor))
