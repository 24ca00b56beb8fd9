"""Groups near-duplicate frames by camera, capture time and likeness, with a bounded number of them in memory."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from blurseg.batch.likeness import Appearance
from blurseg.imaging.arrays import RGBImage, Shape

MAX_GAP_SECONDS, MAX_DURATION_SECONDS, MAX_FRAME_COUNT = 10, 60, 50
MIN_LIKENESS_WITH_TIME, MIN_LIKENESS_WITHOUT_TIME = 0.35, 0.45
"""Unrelated photos score about 0.2. Without a capture time, likeness is the only evidence."""
SEARCH_WINDOW_FRAMES = 128
_COLOR_CANDIDATE_COUNT = 2


class Frame(NamedTuple):
    """A photo of the run. `camera` is "" and `capture_seconds` is None if its EXIF lacks them."""

    input_id: int
    camera: str
    shape: Shape
    capture_seconds: float | None


@dataclass(frozen=True)
class _Anchor:
    """A frame that later ones may match: the first of its `group`, or one that matched the first."""

    appearance: Appearance
    group: list[Frame]
    is_first: bool


def split_sequences(frames: Iterable[Frame]) -> list[list[Frame]]:
    """The sequences of two or more `frames` that have one camera and shape, and either no time or no long gap."""
    by_source = defaultdict(list)
    for frame in frames:
        by_source[frame.camera, frame.shape, frame.capture_seconds is None].append(frame)
    sequences: list[list[Frame]] = []
    for source_frames in by_source.values():
        sequences.append([])
        for frame in sorted(source_frames, key=lambda item: item.capture_seconds or 0):
            if sequences[-1] and _get_elapsed_seconds(sequences[-1][-1], frame) > MAX_GAP_SECONDS:
                sequences.append([])
            sequences[-1].append(frame)
    return [sequence for sequence in sequences if len(sequence) > 1]


def group_sequence(sequence: Sequence[Frame], get_miniature: Callable[[int], RGBImage | None]) -> list[list[Frame]]:
    """The bursts in a `sequence` from `split_sequences`. `get_miniature` takes an `input_id`.

    Every frame is at most two matches away from its burst's first frame, so a slowly changing view does not chain.
    """
    min_likeness = MIN_LIKENESS_WITHOUT_TIME if sequence[0].capture_seconds is None else MIN_LIKENESS_WITH_TIME
    anchors = deque[_Anchor](maxlen=SEARCH_WINDOW_FRAMES)
    groups = []
    for frame in sequence:
        if (miniature := get_miniature(frame.input_id)) is None:
            continue
        appearance = Appearance(miniature)
        open_anchors = [anchor for anchor in anchors if _is_group_open(anchor.group, frame)]
        matches = [
            (anchor, likeness)
            for anchor in _iterate_candidates(open_anchors, appearance)
            if (likeness := anchor.appearance.measure_likeness(appearance)) >= min_likeness
        ]
        if not matches:
            groups.append([frame])
            anchors.append(_Anchor(appearance, groups[-1], is_first=True))
            continue
        group = max(matches, key=lambda match: match[1])[0].group
        group.append(frame)
        if any(anchor.is_first and anchor.group is group for anchor, _ in matches):
            anchors.append(_Anchor(appearance, group, is_first=False))
    return [group for group in groups if len(group) > 1]


def _iterate_candidates(anchors: list[_Anchor], appearance: Appearance) -> Iterator[_Anchor]:
    """The latest anchor and those of the most similar colors, and the first frames of their groups."""
    by_color = sorted(anchors[:-1], key=lambda anchor: -anchor.appearance.color_histogram @ appearance.color_histogram)
    selected = anchors[-1:] + by_color[:_COLOR_CANDIDATE_COUNT]
    anchor_ids, group_ids = set(map(id, selected)), {id(anchor.group) for anchor in selected}
    return (item for item in anchors if id(item) in anchor_ids or (item.is_first and id(item.group) in group_ids))


def _is_group_open(group: list[Frame], frame: Frame) -> bool:
    return (
        len(group) < MAX_FRAME_COUNT
        and _get_elapsed_seconds(group[-1], frame) <= MAX_GAP_SECONDS
        and _get_elapsed_seconds(group[0], frame) <= MAX_DURATION_SECONDS
    )


def _get_elapsed_seconds(earlier: Frame, later: Frame) -> float:
    return (later.capture_seconds or 0) - (earlier.capture_seconds or 0)
