"""What a stream's loss usually is at this hour, by earlier days and by earlier weeks.

Hours are counted from 1970 on the local clock.
"""

import math
from typing import Annotated

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.compose import inline, outline
from oeuvre_fast._jit.lanes import minimum
from oeuvre_fast._jit.pointers import signed

DAY, WEEK = 24, 168
_THURSDAY = 3  # the first day of 1970, from Monday
_WEEKDAYS_FROM, _WEEKDAYS_TO = 12, 4 * DAY + 12  # Monday noon to Friday noon are weekdays in nearly every time zone

# The best past that an hour has: none at its time of day, any other days, other weekdays, or other weeks.
NO_DAY, ANY_DAYS, WEEKDAYS, WEEKS = range(4)

# Without other weeks, a rise of this share of the metric may be a cycle that has yet to show.
FIRST_DAY_LEEWAY, MORE_AN_HOUR, MOST_LEEWAY = 0.25, 0.075, 1.0
WEEKDAY_LEEWAY, MORE_A_DAY, WEEKEND_LEEWAY = 0.04, 0.06, 0.5


class Mean(Record):
    mass: float
    mean: float


class Past(Mean):
    """It takes in this hour's rows too, which makes the rows' differences from it independent of each other."""

    earlier: float  # its mass before this hour


class Usual(Record):
    hour: float = math.nan  # the open one
    first_hour: float
    known: int  # which past it has
    leeway: float
    edge: float  # how far the hour before it is usually above it; NaN if that is not known
    now: Mean  # its rows so far
    daily: Past
    weekly: Past
    overall: Mean
    week: Annotated[Records[Mean], Mean, WEEK]  # by hour of the day, and then by day


@inline
def learn(s: Mean, mass: float, mean: float) -> None:
    if mass > 0:
        s.mass += mass
        s.mean += (mean - s.mean) * (mass / s.mass)


@inline
def start_past(s: Past, mass: float, mean: float) -> None:
    s.earlier, s.mass, s.mean = mass, mass, mean


@inline
def is_new_hour(s: Usual, hour: float) -> bool:
    """A row that comes a little late counts in the open hour."""
    return not 0 <= s.hour - hour <= 1


@inline
def first_day_leeway(s: Usual, time: float) -> float:
    """A date with no time of day may hold any hour."""
    if time % DAY == 0:
        return MOST_LEEWAY
    return minimum(MOST_LEEWAY, FIRST_DAY_LEEWAY + MORE_AN_HOUR * abs(s.hour - s.first_hour))


@inline
def _day_of(hour: float) -> int:
    return (signed(hour) // DAY + _THURSDAY) % 7


@inline
def _cell(s: Usual, hour: float, day: int) -> Mean:
    return s.week[signed(hour) % DAY * 7 + day]


@inline
def _is_weekday(hour: float, day: int) -> bool:
    return _WEEKDAYS_FROM <= day * DAY + signed(hour) % DAY < _WEEKDAYS_TO


@inline
def _pooled(s: Usual, hour: float, only_weekdays: bool) -> tuple[float, float]:
    """The mass and the mean at this time of day."""
    mass = total = 0.0
    for day in range(7):
        if not only_weekdays or _is_weekday(hour, day):
            cell = _cell(s, hour, day)
            mass, total = mass + cell.mass, total + cell.mass * cell.mean
    return mass, total / mass if mass else math.nan


@inline
def keep_hour(s: Usual, replaces: bool) -> None:
    """Add the open hour to its past, or put it in that past's place."""
    if s.now.mass:
        cell = _cell(s, s.hour, _day_of(s.hour))
        cell.mass = 0.0 if replaces else cell.mass
        learn(cell, s.now.mass, s.now.mean)


@outline
def open_hour(s: Usual, hour: float) -> None:
    """Rows that are out of order can give an hour a past of its own rows, so the stream's age counts too."""
    if math.isnan(s.hour):
        s.first_hour = hour
    s.hour, s.now.mass, s.known = hour, 0.0, NO_DAY
    age, day = abs(hour - s.first_hour), _day_of(hour)
    mass, mean = _pooled(s, hour, False)
    if age < DAY or not mass:
        return
    start_past(s.daily, mass, mean)
    s.edge = _pooled(s, hour - 1, False)[1] - mean

    cell, (weekdays, weekday_mean) = _cell(s, hour, day), _pooled(s, hour, True)
    if age >= WEEK and cell.mass:
        s.known, s.leeway = WEEKS, 0.0
        start_past(s.weekly, cell.mass, cell.mean)
    elif weekdays and _is_weekday(hour, day):
        s.known, s.leeway = WEEKDAYS, minimum(WEEKDAY_LEEWAY + MORE_A_DAY * age / DAY, WEEKEND_LEEWAY)
        start_past(s.weekly, weekdays, weekday_mean)
    else:
        s.known, s.leeway = ANY_DAYS, WEEKEND_LEEWAY
        start_past(s.weekly, mass, mean)
