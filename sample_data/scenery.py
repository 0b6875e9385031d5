"""Draw the sample survey's backgrounds, lighting and info bars."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFilter, ImageFont, ImageOps

WIDTH, HEIGHT = 640, 480
_OVERSAMPLE = 2


class Habitat(NamedTuple):
    """The colours and vegetation of one camera's scene."""

    sky: str
    distance: str
    ground: str
    foliage: str
    bark: str
    trail: str
    tree_count: int
    has_conifers: bool = False


def _blend_colours(first: str, second: str, fraction: float) -> tuple[int, ...]:
    first_rgb, second_rgb = np.array([ImageColor.getrgb(first), ImageColor.getrgb(second)])
    return tuple((first_rgb + (second_rgb - first_rgb) * fraction).astype(int).tolist())


def draw_scene(habitat: Habitat, rng: np.random.Generator) -> Image.Image:
    """Return a background image of `habitat`, with its layout drawn from `rng`."""
    width, height = WIDTH * _OVERSAMPLE, HEIGHT * _OVERSAMPLE
    image = Image.new("RGB", (width, height))
    draw = ImageDraw.Draw(image)
    horizon = height * rng.uniform(0.44, 0.52)
    for y in range(height):
        draw.line((0, y, width, y), _blend_colours(habitat.sky, "#fbf3dc", min(1, y / horizon)))

    def sample_ridge_points(level: float, amplitude: float) -> list[tuple[float, float]]:
        x = np.linspace(0, width, 80)
        y = level + amplitude * np.sin(x / rng.uniform(170, 330) + rng.uniform(0, 6))
        return list(zip(x.tolist(), y.tolist(), strict=True))

    def draw_terrain(level: float, amplitude: float, colour: tuple[int, ...] | str) -> None:
        draw.polygon([*sample_ridge_points(level, amplitude), (width, height), (0, height)], colour)

    draw_terrain(horizon - 130, 45, _blend_colours(habitat.distance, habitat.sky, 0.6))
    draw_terrain(horizon - 60, 30, habitat.distance)
    draw_terrain(horizon, 8, _blend_colours(habitat.ground, "#fbf3dc", 0.2))
    draw_terrain(horizon + 110, 14, habitat.ground)
    draw_terrain(height * 0.74, 18, habitat.trail)
    draw_terrain(height * 0.88, 14, _blend_colours(habitat.ground, "#10240f", 0.15))

    for proximity in np.sort(rng.uniform(0, 1, habitat.tree_count)):
        x, base_y, tree_height = (
            rng.uniform(0, width),
            horizon + 15 + proximity * 130,
            190 + proximity * 330,
        )
        haze, trunk_radius = 0.45 * (1 - proximity), 6 + proximity * 15
        trunk = (x - trunk_radius, base_y - tree_height * 0.8, x + trunk_radius, base_y)
        draw.rounded_rectangle(trunk, 5, _blend_colours(habitat.bark, habitat.distance, haze))
        for layer in range(7):
            colour = _blend_colours(habitat.foliage, habitat.sky, haze + layer * 0.025)
            if habitat.has_conifers:
                base, half_width = (
                    base_y - tree_height * (0.25 + layer * 0.12),
                    tree_height * (0.27 - layer * 0.032),
                )
                draw.polygon(
                    [(x - half_width, base), (x + half_width, base), (x, base - tree_height / 4)],
                    colour,
                )
            else:
                centre = (x, base_y - tree_height * 0.88) + rng.uniform(-1, 1, 2) * (
                    tree_height / 5,
                    tree_height / 8,
                )
                draw.circle(centre.tolist(), tree_height * rng.uniform(0.12, 0.19), colour)
    for _ in range(4):
        x, y, size = rng.uniform((0, horizon + 140, 20), (width, height * 0.73, 44))
        draw.pieslice((x - size, y - size * 0.7, x + size, y + size * 0.7), 180, 360, "#9a9c92")
    for x, y in rng.uniform((0, horizon + 60), (width, height), (46, 2)):
        for lean in (-12, -3, 9):
            blade = [(x - 4, y), (x + 4, y), (x + lean * 1.4, y - (y - horizon) / 12 + abs(lean))]
            draw.polygon(blade, _blend_colours(habitat.ground, "#10240f", 0.35))
    return image.reduce(_OVERSAMPLE)


def paste_animal(
    scene: Image.Image, animal: Image.Image, x: float, ground_y: float, side: int
) -> None:
    """Paste `animal` and its shadow into `scene`, `side` pixels wide at (`x`, `ground_y`)."""
    shadow = (x - side * 0.33, ground_y - side * 0.035, x + side * 0.33, ground_y + side * 0.025)
    ImageDraw.Draw(scene, "RGBA").ellipse(shadow, (20, 25, 10, 60))
    animal = animal.resize((side, side), Image.Resampling.LANCZOS)
    scene.paste(animal, (round(x - side / 2), round(ground_y - side)), animal)


def apply_lighting(scene: Image.Image, time: datetime, brightness: float) -> Image.Image:
    """Return `scene` in daylight or infrared flash according to `time`, scaled by `brightness`."""
    if 6 <= time.hour < 20:
        warmth = min(1, abs(time.hour + time.minute / 60 - 13) / 7) ** 3
        channel_gains = np.array([1, 1 - 0.1 * warmth, 1 - 0.24 * warmth])
        pixels = np.asarray(scene) * channel_gains
    else:
        y, x = np.ogrid[:HEIGHT, :WIDTH]
        flash = 0.12 + np.exp(-(((x - WIDTH / 2) / 340) ** 2) - ((y - HEIGHT * 0.72) / 175) ** 2)
        pixels = (np.asarray(ImageOps.grayscale(scene)) * flash)[..., None].repeat(3, 2)
    image = Image.fromarray((pixels * brightness).clip(0, 255).astype(np.uint8))
    return image.filter(ImageFilter.GaussianBlur(0.4))


def add_info_bar(image: Image.Image, left_text: str, right_text: str) -> None:
    """Draw a bar with `left_text` and `right_text` along the bottom of `image`."""
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(12)
    draw.rectangle((0, HEIGHT - 16, WIDTH, HEIGHT), "black")
    draw.text((6, HEIGHT - 8), left_text, "white", font, "lm")
    draw.text((WIDTH - 6, HEIGHT - 8), right_text, "white", font, "rm")
