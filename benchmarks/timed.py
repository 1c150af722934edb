"""`timed.py REPORT COMMAND...` writes the command's CPU seconds, wall seconds and peak megabytes to REPORT.

Linux counts a parent's memory in its child's peak, so the command needs a small parent such as this.
"""

import os
import sys
import time

if __name__ == "__main__":
    report, *command = sys.argv[1:]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    wall = time.perf_counter() - start
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    os.write(os.open(report, os.O_WRONLY), f"{usage.ru_utime + usage.ru_stime} {wall} {peak}".encode())
    sys.exit(os.waitstatus_to_exitcode(status))
