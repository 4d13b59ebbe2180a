"""Memory that a library keeps for itself: the user's line behind it, and the switch that turns it off."""

from __future__ import annotations

from .cause import Location
from .source import Source, locations

_LIGHTNING = "Pass return_predictions=False to predict(), and save each batch in a BasePredictionWriter."
_IN_SLICES = "Hand it the work in slices, and use each slice's results before the next."
_BOUND_QUEUE = "Give the queue a maxsize, so that what fills it waits for what empties it."
# The package, a word in the holder's path, and the advice.
_SWITCHES = (
    ("lightning", "prediction", _LIGHTNING),
    ("pytorch_lightning", "prediction", _LIGHTNING),
    (
        "transformers",
        "evaluation_loop",
        "Give the Trainer a preprocess_logits_for_metrics that keeps only what the metric needs, such as the argmax.",
    ),
    ("torchmetrics", "", "Call reset() on the metric after each compute()."),
    ("multiprocessing", "._items", _IN_SLICES),
    ("multiprocessing", "._unsorted", _IN_SLICES),
    ("multiprocessing", "._buffer", _BOUND_QUEUE),
    ("concurrent", "work_", _IN_SLICES),
    ("itertools", "", "cycle() and tee() save every item. To repeat a loader, loop over it again in a `while True`."),
    ("queue", "", _BOUND_QUEUE),
    ("asyncio", "._queue", _BOUND_QUEUE),
)
# By a function that was seen running.
_STEP_SWITCHES = {
    "pairwise_distances_chunked": "Call sklearn.set_config(working_memory=64) first: its blocks are of 1024 MiB.",
}


def advice_for_holder(library: str, path: str) -> str:
    known = (advice for package, word, advice in _SWITCHES if package == library and word in path)
    return next(
        known,
        f"That store belongs to {library or 'a library'}. Look for an option or a method that empties or bounds it, or "
        "make the object anew now and then.",
    )


def advice_for_step(functions: set[str]) -> str | None:
    return next((advice for function, advice in _STEP_SWITCHES.items() if function in functions), None)


def lines_behind_call(call: Location, source: Source) -> list[Location]:
    """The call, and then where its object was made, since options are given at one or the other."""
    receiver = source.receiver_at(call)
    return [call, *locations(source.assignments(receiver)[:1] if receiver else [])]


def lines_behind_object(names: list[str], source: Source) -> list[Location]:
    """For the nearest object on the holder's path that the user has named."""
    for name in names:
        if made := source.assignments(name):
            return locations(source.method_calls(name)[:1], made[:1])
    return []
