"""The `tags` format: keywords from digiKam, Lightroom and camtrapR in media and sidecars."""
