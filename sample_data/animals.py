"""Draw side views of animals, facing right, on a 200-unit square canvas with y upwards."""

import math

import numpy as np
from PIL import Image, ImageDraw
from scipy.interpolate import splev, splprep

SCALE = 3
SIDE = 200 * SCALE
BLACK, WHITE, CREAM = "#211a17", "#f6f1e7", "#e9d9bb"


def parse_points(text: str) -> np.ndarray:
    """Return the space-separated `x,y` pairs in `text` as an array of shape [n, 2]."""
    return np.array([pair.split(",") for pair in text.split()], float)


class AnimalCanvas:
    """An RGBA image with drawing primitives. `stride` is the gait phase in radians."""

    def __init__(self, stride: float) -> None:
        self.image = Image.new("RGBA", (SIDE, SIDE))
        self.draw = ImageDraw.Draw(self.image)
        self.stride = stride

    def _to_pixels(self, xy: np.ndarray) -> list[float]:
        return (xy * (SCALE, -SCALE) + (0, SIDE - 2 * SCALE)).ravel().tolist()

    def draw_shape(self, colour: str, outline: str) -> None:
        """Fill with `colour` the closed spline through the points in `outline`."""
        corners = parse_points(outline)
        curve = splprep(np.vstack([corners, corners[0]]).T, s=0, per=True, k=2)[0]
        smooth = np.column_stack(splev(np.linspace(0, 1, 160), curve))
        self.draw.polygon(self._to_pixels(smooth), colour)

    def draw_circle(self, colour: str, x: float, y: float, radius: float) -> None:
        """Draw a filled circle of `colour` and `radius` centred at (`x`, `y`)."""
        self.draw.circle(self._to_pixels(np.array([x, y])), radius * SCALE, colour)

    def draw_stroke(self, colour: str, path: str, start_radius: float, end_radius: float) -> None:
        """Draw a line of `colour` along `path`, tapering from `start_radius` to `end_radius`."""
        corners = parse_points(path)
        parameters = np.linspace(0, len(corners) - 1, 40 * len(corners))
        x, y = (np.interp(parameters, range(len(corners)), axis) for axis in corners.T)
        for circle in zip(
            x, y, np.linspace(start_radius, end_radius, len(parameters)), strict=True
        ):
            self.draw_circle(colour, *circle)

    def draw_legs(
        self, colour: str, foot_colour: str, hind_x: int, fore_x: int, top: int, width: float
    ) -> None:
        """Draw two legs at each of `hind_x` and `fore_x`, from the ground up to `top`."""
        for x, bend, phase in (
            (hind_x, -1, 0),
            (hind_x, -1, 1),
            (fore_x, 0.4, 1),
            (fore_x, 0.4, 0),
        ):
            swing = top * 0.24 * math.sin(self.stride + phase * math.pi)
            knee = f"{x + swing * 0.6 + bend * top * 0.12},{top * 0.42}"
            self.draw_stroke(colour, f"{x},{top} {knee}", width, width * 0.45)
            self.draw_stroke(
                foot_colour, f"{knee} {x + swing},2 {x + swing + 2},1", width * 0.45, width * 0.36
            )

    def draw_eye(self, x: float, y: float) -> None:
        """Draw an eye with a highlight at (`x`, `y`)."""
        self.draw_circle(BLACK, x, y, 2.1)
        self.draw_circle("#ffffff", x + 0.6, y + 0.6, 0.8)


def draw_deer(canvas: AnimalCanvas) -> None:
    """Draw a deer on `canvas`."""
    for antler in ("148,146 140,166 128,180 124,194", "152,146 158,166 168,180 169,194"):
        canvas.draw_stroke("#dcc9a3", antler, 2.3, 0.9)
    for tine in ("140,166 145,182", "130,177 117,182", "158,166 154,182", "166,177 179,182"):
        canvas.draw_stroke("#dcc9a3", tine, 1.7, 0.7)
    canvas.draw_legs("#94602f", "#6f4623", 56, 118, 76, 8.5)
    canvas.draw_shape(WHITE, "44,98 33,96 29,84 40,86")
    canvas.draw_shape(
        "#a86f38",
        "42,90 54,103 88,101 116,105 130,118 140,140 152,148 164,141 178,131 "
        "174,125 155,123 146,104 134,76 116,64 84,65 62,66 45,72",
    )
    canvas.draw_shape("#94602f", "144,142 135,152 124,155 128,144 137,138")
    canvas.draw_shape(CREAM, "156,124 147,122 141,106 137,86 146,103")
    for x, y in parse_points("58,93 69,96 80,93 91,95 102,94 112,96 64,85 76,86 88,85 100,86"):
        canvas.draw_circle(CREAM, x, y, 1.8)
    canvas.draw_circle(BLACK, 176, 129, 2.8)
    canvas.draw_eye(158, 137)


def draw_fox(canvas: AnimalCanvas) -> None:
    """Draw a fox on `canvas`."""
    canvas.draw_legs("#c4561a", BLACK, 76, 130, 46, 7)
    canvas.draw_shape("#d8661f", "72,62 50,60 26,52 12,38 32,32 54,42")
    canvas.draw_shape(WHITE, "24,51 12,44 3,31 15,30 27,33 22,41")
    for ear in ("144,80 143,100", "155,82 158,101"):
        canvas.draw_stroke("#4a2a1a", ear, 7, 0.8)
    canvas.draw_shape(
        "#e07226",
        "64,54 76,67 104,65 128,69 141,80 154,86 166,79 176,71 188,66 182,61 "
        "160,59 148,48 134,36 106,38 88,41 70,39",
    )
    canvas.draw_shape(WHITE, "186,64 170,66 155,69 146,62 139,48 137,38 149,47 161,57 176,59")
    canvas.draw_circle(BLACK, 187, 66, 2.6)
    canvas.draw_eye(165, 75)


def draw_badger(canvas: AnimalCanvas) -> None:
    """Draw a badger on `canvas`."""
    canvas.draw_legs(BLACK, BLACK, 58, 124, 26, 11)
    canvas.draw_stroke("#a9a7a2", "38,40 20,30", 7, 3)
    canvas.draw_shape("#85847f", "32,38 46,62 80,70 116,63 142,52 144,26 118,16 80,16 44,19")
    canvas.draw_shape("#2e2c2b", "60,20 96,24 126,34 146,40 148,24 120,14 84,14")
    canvas.draw_shape(WHITE, "132,46 146,57 163,49 186,29 180,23 156,25 138,29")
    canvas.draw_shape(BLACK, "134,48 146,51 162,43 181,28 162,33 142,37")
    canvas.draw_circle(WHITE, 139, 55, 5.5)
    canvas.draw_circle(BLACK, 139, 54, 3.4)
    canvas.draw_circle(BLACK, 184, 27, 3.6)
    canvas.draw_circle(WHITE, 161, 39, 1.3)


def draw_boar(canvas: AnimalCanvas) -> None:
    """Draw a wild boar on `canvas`."""
    canvas.draw_legs("#3a2d25", "#241c17", 52, 118, 44, 11)
    canvas.draw_stroke("#3a2d25", "32,74 22,66 20,48", 1.8, 2.4)
    for x in range(56, 136, 4):
        ridge = 96 - abs(x - 108) * 0.2
        canvas.draw_stroke("#241c17", f"{x},{ridge - 6} {x - 6},{ridge + 9}", 3.2, 0.6)
    canvas.draw_shape(
        "#52403a",
        "29,62 42,84 76,92 110,99 138,89 162,66 186,48 183,36 158,35 134,34 104,29 68,31 40,38",
    )
    canvas.draw_shape("#6b574a", "132,70 150,68 172,52 160,39 136,42")
    canvas.draw_stroke("#2f241e", "138,82 139,104", 8, 1.2)
    canvas.draw_stroke("#b08c80", "187,47 184,38", 3.6, 3.6)
    canvas.draw_stroke(WHITE, "166,40 173,45 173,56", 2.4, 0.7)
    canvas.draw_eye(156, 65)


def draw_hare(canvas: AnimalCanvas) -> None:
    """Draw a hare on `canvas`."""
    hop = 6 * math.sin(canvas.stride)
    canvas.draw_circle(WHITE, 48, 24, 10)
    canvas.draw_shape("#8f7650", "124,84 108,110 100,140 116,128 130,100")
    canvas.draw_stroke("#8f7650", f"120,36 {126 + hop},3 {134 + hop},2", 7, 3.4)
    canvas.draw_shape(
        "#b39665",
        "50,28 60,56 88,67 114,66 122,84 138,92 154,82 162,69 152,61 139,56 132,34 110,14 72,6",
    )
    canvas.draw_shape("#b39665", "130,86 123,114 126,146 138,124 139,96")
    canvas.draw_shape("#e3b7a3", "132,96 128,116 128,134 134,120")
    canvas.draw_circle(BLACK, 126, 143, 2.6)
    canvas.draw_shape("#9d8154", "56,26 70,46 94,40 98,18 76,6")
    canvas.draw_stroke("#9d8154", "70,6 108,3", 6, 3.8)
    canvas.draw_shape(CREAM, "140,58 130,52 122,28 132,34")
    canvas.draw_circle("#5b3a33", 161, 70, 2)
    canvas.draw_eye(145, 79)


def draw_pheasant(canvas: AnimalCanvas) -> None:
    """Draw a pheasant on `canvas`."""
    for swing in (9 * math.sin(canvas.stride), -9 * math.sin(canvas.stride)):
        canvas.draw_stroke("#8a7a62", f"122,34 {120 + swing},2 {130 + swing},1", 2, 1.1)
    canvas.draw_stroke("#b98a45", "90,50 46,66 4,88", 7, 0.8)
    canvas.draw_stroke("#8f6230", "90,46 50,56 18,68", 5, 0.8)
    canvas.draw_shape("#b4501e", "80,50 104,66 134,70 146,82 158,78 158,54 142,32 112,28")
    canvas.draw_shape("#d9ac66", "86,52 110,62 134,58 130,43 108,41")
    for x, y in parse_points(
        "144,60 151,54 142,48 147,42 135,38 124,35 150,65 104,53 114,55 122,50"
    ):
        canvas.draw_circle(BLACK, x, y, 1.3)
    canvas.draw_stroke("#14574f", "152,80 156,100", 7, 8)
    canvas.draw_stroke(WHITE, "145,80 159,77", 2.2, 2.2)
    canvas.draw_stroke(CREAM, "163,101 173,98", 2.8, 0.5)
    canvas.draw_circle("#d92b25", 159, 101, 4.8)
    canvas.draw_eye(159, 102)


def draw_heron(canvas: AnimalCanvas) -> None:
    """Draw a heron on `canvas`."""
    for swing in (12 * math.sin(canvas.stride), -12 * math.sin(canvas.stride)):
        canvas.draw_stroke(
            "#a8904e", f"96,80 {91 + swing / 2},42 {96 + swing},2 {108 + swing},1", 2.2, 1.2
        )
    canvas.draw_stroke("#e8ebee", "116,104 130,120 128,134 119,148 119,162 129,171", 10, 5)
    canvas.draw_shape("#8fa0b0", "46,66 68,98 98,118 122,112 120,90 96,74 70,70")
    canvas.draw_shape("#465463", "44,64 72,84 108,96 114,90 92,76")
    canvas.draw_stroke("#e5ac2f", "137,170 172,164", 3.8, 0.5)
    canvas.draw_circle("#e8ebee", 131, 171, 7.5)
    canvas.draw_stroke(BLACK, "133,177 120,176 102,166", 2.4, 0.5)
    canvas.draw_eye(134, 172)


SPECIES = {
    "deer": draw_deer,
    "fox": draw_fox,
    "badger": draw_badger,
    "boar": draw_boar,
    "hare": draw_hare,
    "pheasant": draw_pheasant,
    "heron": draw_heron,
}


def draw_animal(species: str, stride: float) -> Image.Image:
    """Return an RGBA image of `species` at the gait phase `stride`, in radians."""
    canvas = AnimalCanvas(stride)
    SPECIES[species](canvas)
    return canvas.image
