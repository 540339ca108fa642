from functools import partial


def run_hooked(model, x, pairs, hook, bug=None):
    handles = []
    try:
        for name, m in pairs:
            handles.append(m.register_forward_hook(partial(hook, name)))
        model(x)
    except Exception:
        if bug == "leak":
            handles = []
        if bug != "swallow":
            raise
    finally:
        for h in handles:
            h.remove()
        if bug == "clear":
            for m in model.modules():
                m._forward_hooks.clear()
