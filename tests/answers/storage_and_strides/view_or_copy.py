from tests.answers import right, wrong


@right("view_or_copy")
def prediction_on_paper():
    return {
        "x[1:, ::2]": "view",
        "x.contiguous()": "view",
        "x.T.contiguous()": "copy",
        "x[1:3].view(12)": "view",
        "x[:, 1:3].view(8)": "error",
        "x[:, :3].reshape(12)": "copy",
        "x[:, ::3].reshape(8)": "view",
        "x.T.reshape(3, 2, 4)": "view",
        "x[0].expand(5, 6).reshape(30)": "copy",
    }


@wrong("view_or_copy", "even_gaps")
def prediction_noncontiguous_reshape_always_copies():
    return prediction_on_paper() | {"x[:, ::3].reshape(8)": "copy", "x.T.reshape(3, 2, 4)": "copy"}


@wrong("view_or_copy", "already_contiguous")
def prediction_contiguous_always_copies():
    return prediction_on_paper() | {"x.contiguous()": "copy"}


@wrong("view_or_copy", "view_with_gaps")
def prediction_view_falls_back_to_copy():
    return prediction_on_paper() | {"x[:, 1:3].view(8)": "copy"}
