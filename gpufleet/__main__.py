"""The entry point of the `gpufleet` program."""

import gc


def run() -> None:
    # Start-up makes long-lived objects and little garbage, so collect seldom.
    gc.set_threshold(200_000)
    from gpufleet.cli import main

    try:
        main()
    finally:
        gc.freeze()  # spares the last collection, at exit


if __name__ == "__main__":
    run()
