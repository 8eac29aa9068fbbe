"""The `tdjax` command as a process of its own, where it may change the interpreter's settings."""

import gc
import sys
import threading

STARTUP_SECONDS = 5


def main() -> None:
    # Importing JAX and SciPy makes 400,000 objects that never die. Searching them for garbage, as
    # they are made and again at exit, would take a quarter of a short command's time.
    gc.disable()
    resume = threading.Timer(STARTUP_SECONDS, gc.enable)
    resume.daemon = True
    resume.start()
    sys.setswitchinterval(0.0005)  # The thread that compiles needs the GIL often, and briefly.
    from tdjax.views import cli

    try:
        cli.main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
