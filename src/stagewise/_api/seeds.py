"""`run --seeds`: a run folder for each seed inside --out, and one report on them all beside those."""

from pathlib import Path

from stagewise._api.report import compare
from stagewise._api.run import run
from stagewise._data.datasets.builtin import BUILTIN
from stagewise._errors import InputError
from stagewise._files import check_report
from stagewise._models.ranks import join_process_group
from stagewise._record.folder import REPORT
from stagewise._record.opening import choose_folder, is_run, read_manifest
from stagewise._runs.comparing import Comparison
from stagewise._runs.options import RunOptions

_PREFIX = "seed-"


def seeds_to_run(options: RunOptions, count: int) -> range:
    """Return `count` seeds from --seed on. A folder of seeds that is resumed without --seeds tells its own."""
    if options.resume and options.out:
        started = _started_runs(Path(options.out))
        if options.data is None and not (started or is_run(options.out)):
            raise InputError(f"There is no run to resume in {options.out}. Check --out, or drop --resume to start one.")
        suffixes = [path.name.removeprefix(_PREFIX) for path in started]
        numbers = [int(suffix) for suffix in suffixes if suffix.isdecimal()]
        if numbers and count == 1:
            return range(min(numbers), min(numbers) + len(numbers))
    return range(options.seed, options.seed + count)


def run_seeds(options: RunOptions, seeds: range) -> Comparison:
    """Run or resume each seed in turn, and return their comparison."""
    ranks, _ = join_process_group(options.device)
    out = _folder_to_resume(options) if options.resume else ranks.first(lambda: choose_folder(options.out, "seeds"))
    check_report(out / REPORT)

    resumes_demo = options.resume and options.data is None and _was_demo(out)
    folders = [out / f"{_PREFIX}{seed}" for seed in seeds]
    # A seed of the demo that had not begun needs no data, and starts now.
    resumes = [is_run(folder) if resumes_demo else options.resume for folder in folders]
    for seed, folder, resume in zip(seeds, folders, resumes, strict=True):
        run(**options.changed(seed=seed, out=folder, resume=resume).chosen())
    return ranks.first(
        lambda: compare([folder.absolute() for folder in folders], out=out / REPORT, judge=options.judge)
    )


def _folder_to_resume(options: RunOptions) -> Path:
    if not (options.out and any(Path(options.out).glob(f"{_PREFIX}*"))):
        raise InputError(
            "--resume with --seeds needs the --out that holds their folders. Repeat the first command with it."
        )
    return Path(options.out)


def _started_runs(out: Path) -> list[Path]:
    """Return the folders of the seeds that have begun."""
    return [folder for folder in sorted(out.glob(f"{_PREFIX}*")) if is_run(folder)]


def _was_demo(out: Path) -> bool:
    """Return whether the seeds in the folder were started on the built-in facts."""
    return {read_manifest(folder).origin.source for folder in _started_runs(out)} == {BUILTIN}
