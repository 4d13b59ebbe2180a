"""In the guest: who dies first when a leaker runs beside a steady job that holds 55% of RAM."""

import os
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(TESTS), str(TESTS / "vm")]

from guest import leaker, oom_kills, steady, swap  # noqa: E402
from harness import Site, until  # noqa: E402

ROUNDS = int(os.environ.get("LEAKBRAKE_ROUNDS") or 10)


def steady_job_survives(site, guard):
    def start(command):
        return site.run("", command) if guard == "leakbrake" else site.start(*command)

    if guard == "leakbrake":
        site.start_daemon()
    elif guard == "earlyoom":
        site.start("earlyoom", "-r", "0").says("SIGKILL when")
    neighbour = start(steady())
    neighbour.says("ready")
    guilty = start(leaker())
    until(lambda: neighbour.poll() is not None or guilty.poll() is not None, "a death", 600)
    return neighbour.poll() is None


def play(guard):
    with tempfile.TemporaryDirectory() as directory:
        site = Site(directory)
        try:
            return steady_job_survives(site, guard)
        finally:
            site.close()


def main():
    met = True
    print(f"{'guard':12}{'swap':6}{'steady job survived':22}kernel OOM kills", flush=True)
    for with_swap in (False, True):
        for guard in ("leakbrake", "earlyoom", "kernel"):
            kills = oom_kills()
            with swap(with_swap):
                survived = sum(play(guard) for _ in range(ROUNDS))
            kills = oom_kills() - kills
            print(f"{guard:12}{'yes' if with_swap else 'no':6}{f'{survived} of {ROUNDS}':22}{kills}", flush=True)
            met = met and (guard != "leakbrake" or (survived, kills) == (ROUNDS, 0))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
