"""The commands, with one injected fault: `FAULT="SIGKILL 3 INSERT INTO runs"`.

That sends SIGKILL to the command's main process just before the third event whose text contains that substring.
An event is an SQL statement, or `rename PATH` for a file that is written but not yet renamed.
`ENOSPC` instead of a signal fails that step as a full disk would, and `SLEEP` delays it.
"""

import errno
import os
import signal
import sys
import time

from sqlalchemy import Engine, event

import workflows  # noqa: F401 - registers the commands

ACTION, TRIGGER_COUNT, SUBSTRING = os.environ["FAULT"].split(" ", 2)
MAIN_PID = os.getpid()
match_count = 0


def handle_event(text):
    global match_count
    if SUBSTRING in text:
        match_count += 1
        if match_count == int(TRIGGER_COUNT):
            if ACTION == "ENOSPC":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if ACTION == "SLEEP":
                time.sleep(0.3)
            else:
                os.kill(MAIN_PID, signal.Signals[ACTION])


sys.addaudithook(lambda name, arguments: name == "os.rename" and handle_event(f"rename {arguments[1]}"))
event.listen(Engine, "before_cursor_execute", lambda connection, cursor, statement, *rest: handle_event(statement))
