"""Decides whether an exception's message is safe to publish in a record."""

import dis

from nlpbench.worker import NLPBENCH_PACKAGES


def has_public_message(error: BaseException) -> bool:
    """Whether a `raise` statement of nlpbench wrote the message, which a record may then show."""
    traceback = error.__traceback__
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    if not traceback or error.__context__:  # the message may quote the earlier exception
        return False
    frame = traceback.tb_frame
    return (
        frame.f_globals.get("__name__", "").partition(".")[0] in NLPBENCH_PACKAGES
        and frame.f_code.co_code[traceback.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    )
