"""Daily activity and its overlap between species, after Ridout and Linkie (2009).

Times of day are in hours. A density is evaluated at `GRID_HOURS`, and its values sum to one.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import ive

GRID_SIZE = 2880  # 30-second steps
GRID_HOURS = np.arange(GRID_SIZE) * 24 / GRID_SIZE
# If the smaller sample has fewer events, the overlap estimator Δ1 is more accurate than Δ4.
MIN_EVENTS_FOR_DELTA_4 = 50
_CONCENTRATION_BOUNDS = 1e-4, 345.0  # the range that the R package `overlap` searches

_EPOCH = np.datetime64("2000-01-01T12:00:00")
_HORIZON = np.radians(-0.833)  # solar altitude at sunrise, allowing for refraction and radius


class ActivityDensity:
    """A von Mises kernel density estimate of the event times `hours` of one species."""

    def __init__(self, hours: np.ndarray) -> None:
        self.event_count = len(hours)
        bins = np.round(hours * GRID_SIZE / 24).astype(int) % GRID_SIZE
        self.histogram = np.bincount(bins, minlength=GRID_SIZE) / len(hours)
        self._spectrum = np.fft.rfft(self.histogram)
        self.concentration = _select_kernel_concentration(np.abs(self._spectrum[1:4]), len(hours))

    def compute_density(self, smoothing: float = 1.0) -> np.ndarray:
        """Return the density, shape [GRID_SIZE]. `smoothing` divides the kernel concentration."""
        kernel = np.exp(self.concentration / smoothing * (np.cos(GRID_HOURS * np.pi / 12) - 1))
        smoothed = np.fft.irfft(self._spectrum * np.fft.rfft(kernel / kernel.sum()), GRID_SIZE)
        return np.maximum(smoothed, 1e-15)


def compute_overlap(first: ActivityDensity, second: ActivityDensity) -> float:
    """Return the overlap coefficient of `first` and `second`: Δ1 for small samples, else Δ4."""
    if min(first.event_count, second.event_count) < MIN_EVENTS_FOR_DELTA_4:
        return float(np.minimum(first.compute_density(0.8), second.compute_density(0.8)).sum())
    ratio = second.compute_density() / first.compute_density()
    return (
        float(first.histogram @ np.minimum(1, ratio) + second.histogram @ np.minimum(1, 1 / ratio))
        / 2
    )


def _select_kernel_concentration(moments: np.ndarray, event_count: int) -> float:
    """Return the kernel's κ by Taylor's (2008) rule, from the largest κ fitted to `moments`."""
    kappa = max(_fit_concentration(order, moment) for order, moment in enumerate(moments, 1))
    ratio = ive(2, 2 * kappa) / ive(0, kappa) ** 2
    return float((3 * event_count * kappa**2 * ratio / (4 * np.sqrt(np.pi))) ** 0.4)


def _fit_concentration(order: int, moment: float) -> float:
    """Return the von Mises κ whose trigonometric moment of `order` equals `moment`."""

    def compute_residual(kappa: float) -> float:
        return ive(order, kappa) / ive(0, kappa) - moment

    lower, upper = _CONCENTRATION_BOUNDS
    if compute_residual(lower) >= 0:
        return lower
    return upper if compute_residual(upper) <= 0 else brentq(compute_residual, lower, upper)


def compute_solar_day(
    utc: np.ndarray, latitude: np.ndarray, longitude: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the hours since the nearest solar noon, and half the day length in hours.

    `utc` (datetime64), `latitude` and `longitude` (degrees) are broadcast together. The day length
    is NaN during polar day and night. The solar position uses the Astronomical Almanac's
    low-precision formulas, which are accurate to about a minute.
    """
    days = (utc - _EPOCH) / np.timedelta64(1, "D")
    anomaly = np.radians(357.529 + 0.98560028 * days)
    mean_longitude = 280.459 + 0.98564736 * days
    ecliptic = np.radians(mean_longitude + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly))
    obliquity = np.radians(23.439 - 3.6e-7 * days)
    ascension = np.degrees(np.arctan2(np.cos(obliquity) * np.sin(ecliptic), np.cos(ecliptic)))
    declination = np.arcsin(np.sin(obliquity) * np.sin(ecliptic))
    hour_angle = (360 * days + longitude + mean_longitude - ascension + 180) % 360 - 180
    latitude_radians = np.radians(latitude)
    cosine = (np.sin(_HORIZON) - np.sin(latitude_radians) * np.sin(declination)) / (
        np.cos(latitude_radians) * np.cos(declination)
    )
    half_day = np.degrees(np.arccos(np.where(np.abs(cosine) < 1, cosine, np.nan)))
    return hour_angle / 15, half_day / 15


def compute_sun_time(utc: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Return `utc` in hours scaled so that sunrise is 6 and sunset 18 (Nouvellet et al. 2012).

    `latitude` and `longitude` are in degrees. The result is NaN during polar day and night.
    """
    since_noon, half_day = compute_solar_day(utc, latitude, longitude)
    distance = np.abs(since_noon)
    scaled = np.where(
        distance <= half_day,
        6 * distance / half_day,
        6 + 6 * (distance - half_day) / (12 - half_day),
    )
    return 12 + np.sign(since_noon) * scaled
