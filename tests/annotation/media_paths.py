"""Paths of the first four media files of the `survey` fixture."""

A, B, C, D = (f"cam01/IMG_0000{number}.JPG" for number in range(4))  # A, B and C are one burst
