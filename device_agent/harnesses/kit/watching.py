"""Learns from the kernel that a process has ended or a path has changed, so that an idle agent sleeps.

Linux has pidfds and inotify, macOS has kqueue. Callbacks run on the event loop, never inside the call that
sets them up. Each function returns the one that ends its watch.
"""

import asyncio
import ctypes
import os
import select
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from stat import S_ISDIR

Callback = Callable[[], object]
Cancel = Callable[[], None]


def _when_readable(descriptor: int, callback: Callback, stack: ExitStack) -> None:
    loop = asyncio.get_running_loop()
    loop.add_reader(descriptor, callback)
    stack.callback(loop.remove_reader, descriptor)


def on_exit(pid: int, callback: Callback) -> Cancel:
    """Calls back once, when any process of ours ends, or soon if it has already."""
    stack = ExitStack()

    def ended() -> None:
        stack.close()
        callback()

    try:
        _when_readable(_exit_descriptor(pid, stack), ended, stack)
    except ProcessLookupError:
        stack.callback(asyncio.get_running_loop().call_soon(ended).cancel)
    return stack.close


def on_change(path: Path, callback: Callback) -> Cancel:
    """Calls back after writes to a file, or to the files directly in a small folder, and when those come
    or go. Raises OSError if the path does not exist."""
    with ExitStack() as stack:
        descriptor, drain = _change_descriptor(path, stack)

        def changed() -> None:
            drain()
            callback()

        _when_readable(descriptor, changed, stack)
        return stack.pop_all().close


def follow(path: Path, callback: Callback) -> Cancel:
    """As `on_change`, for a path that may not exist yet, or may be removed and made again."""
    stack = ExitStack()
    watched: tuple[Path, int, int] | None = None

    def nearest() -> tuple[Path, int, int]:
        for one in (path, *path.parents):
            with suppress(OSError):
                found = one.stat()
                # A new folder can have the inode of the one that it replaces.
                return one, found.st_ino, found.st_ctime_ns if S_ISDIR(found.st_mode) else 0
        raise FileNotFoundError(path)

    def aim() -> None:
        nonlocal watched
        while watched != (found := nearest()):  # asked again, since the next level may have come meanwhile
            stack.close()
            watched = None
            with suppress(FileNotFoundError):
                stack.callback(on_change(found[0], changed))
                watched = found

    def is_there() -> bool:
        return bool(watched and watched[0] == path)

    def changed() -> None:
        was_there = is_there()
        aim()
        if was_there or is_there():
            callback()

    aim()
    return stack.close


if sys.platform == "linux":
    # From sys/inotify.h: modify, moved from, moved to, create, delete, and the path's own deletion and move.
    _CHANGES = 0x2 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
    # By number, since conda's Python lacks `os.pidfd_open`, and the C library has it only from glibc 2.36.
    _PIDFD_OPEN = 434
    _libc = ctypes.CDLL(None, use_errno=True)

    def _checked(result: int, subject: object) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(subject))
        return result

    def _exit_descriptor(pid: int, stack: ExitStack) -> int:
        descriptor = _checked(_libc.syscall(*map(ctypes.c_long, (_PIDFD_OPEN, pid, 0))), pid)
        stack.callback(os.close, descriptor)
        return descriptor

    def _change_descriptor(path: Path, stack: ExitStack) -> tuple[int, Callback]:
        descriptor = _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), path)
        # Closing one blocks for some milliseconds.
        stack.callback(lambda: threading.Thread(target=os.close, args=[descriptor], daemon=True).start())
        _checked(_libc.inotify_add_watch(descriptor, os.fsencode(path), _CHANGES), path)

        def drain() -> None:
            with suppress(BlockingIOError):
                os.read(descriptor, 1 << 16)

        return descriptor, drain

else:

    def _exit_descriptor(pid: int, stack: ExitStack) -> int:
        queue = select.kqueue()
        stack.callback(queue.close)
        queue.control([select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)], 0)
        return queue.fileno()

    def _change_descriptor(path: Path, stack: ExitStack) -> tuple[int, Callback]:
        queue = select.kqueue()
        stack.callback(queue.close)
        files = stack.enter_context(ExitStack())
        notes = select.KQ_NOTE_WRITE | select.KQ_NOTE_EXTEND | select.KQ_NOTE_DELETE | select.KQ_NOTE_RENAME

        def follow(one: Path, until: ExitStack) -> None:
            descriptor = os.open(one, os.O_RDONLY | os.O_NONBLOCK)
            until.callback(os.close, descriptor)
            flags = select.KQ_EV_ADD | select.KQ_EV_CLEAR
            queue.control([select.kevent(descriptor, select.KQ_FILTER_VNODE, flags, notes)], 0)

        def drain() -> None:
            """A folder's own events leave out writes to its files, so each file is followed too."""
            queue.control(None, 1024, 0)
            files.close()
            for file in path.glob("*"):
                with suppress(OSError):
                    follow(file, files)

        follow(path, stack)
        drain()
        return queue.fileno(), drain
