"""Jobs for `on_all_cores`, in a module that an assistant process can import."""

import asyncio
import logging
import os


async def meet(caller, folder, item):
    """Return the item and the process that did it. The caller waits until an assistant has gone wrong."""
    if os.getpid() == caller:
        while not (folder / "assisted").exists():
            await asyncio.sleep(0.01)
        return item, caller
    logging.getLogger("faultstream.jobs").warning("took %s", item)
    logging.getLogger("faultstream.jobs").info("a detail")
    (folder / "pid").write_text(str(os.getpid()))
    if item in ("crash", "hang"):
        (folder / "assisted").touch()
    if item == "crash":
        os._exit(1)
    if item == "hang":
        try:
            await asyncio.sleep(60)
        finally:
            (folder / "tidied").touch()
    return item, os.getpid()
