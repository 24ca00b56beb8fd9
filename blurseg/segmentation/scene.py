"""The scene classes, which the documentation calls verdicts."""

from enum import StrEnum


class Scene(StrEnum):
    """The cause of an image's blur. Each member equals its lower-case name as a string."""

    SHARP = "sharp"
    SHALLOW_FOCUS = "shallow_focus"
    OUT_OF_FOCUS = "out_of_focus"
    SHAKE = "shake"
    MOVING_OBJECT = "moving_object"
    PAN = "pan"
