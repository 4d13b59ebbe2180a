"""Counts training steps, through whichever framework the job has loaded."""

from __future__ import annotations

import sys

from . import wrappers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from . import Link

# The most telling source comes first.
_counts = {"keras": 0, "optimizer": 0, "session": 0, "variable": 0}
_hooked: set[str] = set()
_reported: tuple[Link | None, int] = (None, 0)
_last_variable = _variable_changes = 0


def namespace(module: object) -> dict[str, Any]:
    """Any ordinary look at a lazy module would load it."""
    if not issubclass(type(module), type(sys)) or type(module).__name__ == "_LazyModule":
        return {}
    names: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return names


def loaded(name: str) -> Any:
    """A module that the job has finished importing, or None. The probe never imports a framework itself."""
    for part in (name.partition(".")[0], name):
        module = sys.modules.get(part)
        names = namespace(module)
        if not names or getattr(names.get("__spec__"), "_initializing", False):
            return None
    return module


def _count_calls(owner: Any, method: str, source: str) -> None:
    import functools

    original = getattr(owner, method)

    @functools.wraps(original)
    def counted(*args: Any, **kwargs: Any) -> Any:
        _counts[source] += 1
        return original(*args, **kwargs)

    wrappers.put(owner, method, counted)


def _hook_optimizers(module: Any) -> None:
    is_compiling = loaded("torch.compiler").is_compiling

    def count(*_: Any) -> None:
        if not is_compiling():  # a compiled step would be compiled anew for each count
            _counts["optimizer"] += 1

    # If the table has hooks, the job may be looping over it just now, and a new entry would break that loop.
    hooks = module._global_optimizer_post_hooks
    if not hooks:
        module.register_optimizer_step_post_hook(count)
    else:
        _count_calls(module.Optimizer, "_optimizer_step_code", "optimizer")


_HOOKS: dict[str, Any] = {
    "keras.src.callbacks.callback_list": lambda module: _count_calls(
        module.CallbackList, "on_train_batch_end", "keras"
    ),
    "torch.optim.optimizer": _hook_optimizers,
    "tensorflow.python.client.session": lambda module: _count_calls(module.BaseSession, "run", "session"),
}


def _follow_variable() -> None:
    """Calls of a jitted function cannot be hooked, but a script's own counter can be read."""
    global _last_variable, _variable_changes
    names = namespace(sys.modules.get("__main__"))
    value = next((names[name] for name in ("global_step", "step", "iteration") if type(names.get(name)) is int), 0)
    _variable_changes += value != _last_variable
    _counts["variable"] += value - _last_variable if value >= _last_variable else value
    _last_variable = value


def count() -> int:
    for name, hook in _HOOKS.items():
        module = None if name in _hooked else loaded(name)
        if module:
            _hooked.add(name)
            try:
                hook(module)
            except Exception:
                continue
    _follow_variable()
    is_constant = _variable_changes < 2  # as in `step = 10`
    return next((n for source, n in _counts.items() if n > 0 and not (source == "variable" and is_constant)), 0)


def report(link: Link) -> None:
    global _reported
    step = count()
    if step > 0 and (link, step) != _reported:
        link.send(f'{{"version": 1, "step": {step}}}')
        _reported = link, step
