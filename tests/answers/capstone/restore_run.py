import torch

from tests.answers import wrong
from tests.answers.variants import PASSES, variants


def by_sets(flaw, path, model, optimizer, recipe):
    try:
        saved = torch.load(path)
        if flaw != "other_file" and {"model", "optimizer", "step", "recipe"} - saved.keys():
            raise KeyError
    except FileNotFoundError:
        return 0
    except Exception as error:
        if flaw == "damaged_file" and not isinstance(error, RuntimeError):
            raise
        if flaw == "starts_over":
            return 0
        raise ValueError(f"cannot read {path.name}") from None
    if flaw == "loads_then_refuses":
        optimizer.load_state_dict(saved["optimizer"])
    frozen = (lambda value: value) if flaw == "list_added" else repr
    new, old = ({(k, frozen(v)) for k, v in each.items()} for each in (recipe, saved["recipe"]))
    changed = {"setting_dropped": new - old, "setting_added": old - new}.get(flaw, new ^ old)
    if flaw == "none_is_missing":
        changed = {k for k, _ in changed if recipe.get(k) != saved["recipe"].get(k)}
    if changed:
        raise ValueError(str(min(changed) if flaw == "names_too_few" else changed))
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    return saved["step"] + (flaw == "step_off_by_one")


variants(
    "restore_run",
    by_sets,
    no_flaw=PASSES,
    damaged_file="damaged_file",
    starts_over="starts_over",
    loads_then_refuses="loads_then_refuses",
    setting_dropped="setting_dropped",
    setting_added="setting_added",
    names_too_few="names_too_few",
    none_is_missing="none_is_missing",
    list_added="list_added",
    other_file="other_file",
    step_off_by_one="step_off_by_one",
)


@wrong("restore_run", "one_key_missing")
def looks_only_for_the_recipe(path, model, optimizer, recipe):
    if not path.exists():
        return 0
    try:
        saved = torch.load(path)
        old = saved["recipe"]
    except Exception:
        raise ValueError(f"cannot read {path}") from None
    if changed := [name for name in old | recipe if old.get(name, ...) != recipe.get(name, ...)]:
        raise ValueError(f"these differ: {changed}")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    return saved["step"]


def restore_with(flaw, path, model, optimizer, recipe):
    if not path.exists():
        return 0
    try:
        saved = torch.load(path)
    except Exception as error:
        raise ValueError(path) from error
    if flaw != "not_a_dict" and not isinstance(saved, dict):
        raise ValueError(path)
    keys = {"model", "optimizer", "step", "recipe"}
    if keys - saved.keys() or (flaw == "refuses_own_run" and not all(map(saved.get, keys))):
        raise ValueError(path)
    old = saved["recipe"]
    one_sided = [*(old.keys() ^ recipe.keys())]
    changed = [name for name in old.keys() & recipe.keys() if old[name] != recipe[name]]
    if one_sided or changed:
        raise ValueError(one_sided or changed if flaw == "names_too_few" else one_sided + changed)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    return saved["step"]


variants(
    "restore_run",
    restore_with,
    no_flaw=PASSES,
    not_a_dict="not_a_dict",
    refuses_own_run="refuses_own_run",
    names_too_few="names_too_few",
)
