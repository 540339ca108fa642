import json

import torch

from helpers.data import normalise
from tests.answers import right, wrong
from tests.answers.variants import edited


def handle(body, model, max_images, is_pixel=lambda p: type(p) is int and p in range(256), prepare=normalise):
    try:
        if len(body) > 5000 * max_images:
            return 413, {"error": "too long"}
        images = json.loads(body.decode())["images"]
        assert isinstance(images, list) and images
        if len(images) > max_images:
            return 413, {"error": "too many"}
        assert all(len(image) == 784 and all(map(is_pixel, image)) for image in images)
    except Exception:
        return 400, {"error": "bad request"}
    try:
        with torch.no_grad():
            logits = model(prepare(torch.tensor(images).view(-1, 28, 28)))
    except Exception as error:
        return 500, {"error": type(error).__name__}
    return 200, {"labels": [int(row.argmax()) for row in logits]}


right("handle_request")(handle)


@wrong("handle_request", "accepts_booleans")
def by_isinstance(*arguments):
    return handle(*arguments, is_pixel=lambda p: isinstance(p, int) and 0 <= p <= 255)


@wrong("handle_request", "accepts_out_of_range")
def any_integer(*arguments):
    return handle(*arguments, is_pixel=lambda p: type(p) is int)


@wrong("handle_request", "not_normalised")
def only_scaled(*arguments):
    return handle(*arguments, prepare=lambda x: x[:, None] / 255)


@right("handle_request")
def handle_match(body, model, max_images):
    from http import HTTPStatus as H

    status = H(413)
    try:
        assert len(body) <= 5000 * max_images
        status = H(400)
        match json.loads(body.decode()):
            case {"images": list(im)} if len(im) > max_images:
                status = H(413)
                raise ValueError
            case {"images": [_, *_] as im} if {(type(i), len(i)) for i in im} == {(list, 784)} and {
                type(p) for i in im for p in i
            } == {int}:
                x = torch.frombuffer(bytearray(sum(im, [])), dtype=torch.uint8).view(-1, 28, 28)
            case _:
                raise ValueError
        status = H(500)
        with torch.no_grad():
            return H.OK, {"labels": [int(r.argmax()) for r in model(normalise(x))]}
    except Exception:
        return status, {"error": status.phrase}


def original(body, model, max_images):
    if len(body) > 5000 * max_images:
        return 413, {"error": "big"}
    try:
        o = json.loads(body)
    except (ValueError, RecursionError):
        return 400, {"error": "json"}
    im = o.get("images") if isinstance(o, dict) else None
    if not isinstance(im, list) or not im:
        return 400, {"error": "images"}
    if len(im) > max_images:
        return 413, {"error": "many"}
    for i in im:
        if not isinstance(i, list) or len(i) != 784 or not all(type(p) is int and 0 <= p <= 255 for p in i):
            return 400, {"error": "pixels"}
    x = normalise(torch.tensor(im, dtype=torch.uint8).reshape(-1, 28, 28))
    try:
        with torch.inference_mode():
            y = model(x)
    except Exception as e:
        return 500, {"error": "failed"}
    return 200, {"labels": y.argmax(1).tolist()}


edited("handle_request", "leaks_error", original, ('"failed"', 'f"failed: {e}"'))
edited(
    "handle_request",
    "crashes_on_deep_nesting",
    original,
    ("except (ValueError, RecursionError):", "except ValueError:"),
)
edited("handle_request", "crashes_on_bad_bytes", original, ("ValueError", "json.JSONDecodeError"))
edited("handle_request", "accepts_empty_list", original, ("(im, list) or not im", "(im, list)"))
edited(
    "handle_request",
    "wrong_input_shape",
    original,
    (
        "normalise(torch.tensor(im, dtype=torch.uint8).reshape(-1, 28, 28))",
        "torch.tensor(im, dtype=torch.float32).reshape(-1, 28, 28)",
    ),
)
edited("handle_request", "wrong_input_shape", original, ("1, 28, 28", "1, 1, 28, 28"))
edited(
    "handle_request", "model_error_escapes", original, ("except Exception as e:", "except RuntimeError as e:")
)
edited("handle_request", "refuses_limit", original, ("(body) > 5000", "(body) >= 5000"))
edited("handle_request", "labels_not_ints", original, ("(1).tolist", "(1).squeeze().tolist"))
edited(
    "handle_request", "not_one_call", original, ("y = model(x)", "y = torch.cat([model(r[None]) for r in x])")
)


@right("handle_request")
def handle_in_inference_mode(body, model, max_images):
    status = 413
    try:
        assert len(body) <= 5000 * max_images
        status = 400
        images = json.loads(body)["images"]
        assert type(images) is list and images
        status = 413
        assert len(images) <= max_images
        status = 400
        for image in images:
            assert type(image) is list and len(image) == 28 * 28 and set(map(type, image)) == {int}
        raw = bytearray(p for image in images for p in image)
        status = 500
        with torch.inference_mode():
            logits = model(normalise(torch.frombuffer(raw, dtype=torch.uint8).view(-1, 28, 28)))
        return 200, {"labels": [int(row.argmax()) for row in logits]}
    except Exception:
        return status, {"error": {400: "Malformed request.", 413: "Too much.", 500: "Our fault."}[status]}


@wrong("handle_request", "crashes_on_no_object")
def handle_as_if_an_object(body, model, max_images):
    if len(body) > 5000 * max_images:
        return 413, {"error": "Body too large."}
    try:
        data = json.loads(body)
    except ValueError:
        return 400, {"error": "Not JSON."}
    images = data.get("images")
    if not isinstance(images, list) or not images:
        return 400, {"error": "No images."}
    if len(images) > max_images:
        return 413, {"error": "Too many images."}
    for image in images:
        if (
            not isinstance(image, list)
            or len(image) != 784
            or not all(isinstance(p, int) and 0 <= p <= 255 for p in image)
        ):
            return 400, {"error": "Bad image."}
    pixels = torch.tensor(images, dtype=torch.uint8).reshape(-1, 28, 28)
    try:
        with torch.no_grad():
            logits = model(normalise(pixels))
    except Exception:
        return 500, {"error": "Internal error."}
    return 200, {"labels": logits.argmax(1).tolist()}


@wrong("handle_request", "accepts_too_many_bytes")
def handle_counts_characters(body, model, max_images):
    if not body.isascii():
        body = body.decode(errors="replace").encode("ascii", "replace")
    return handle_in_inference_mode(body, model, max_images)
