"""The commands as `replay --help` lists them: by job, each with the whole first paragraph of its help."""

from typing import Any

from .repeats import ChecksRepeats

JOBS = {
    "Get a model from labels": ("fit", "predict"),
    "Bring runs in": ("import", "demo", "data", "sweep"),
    "Ask how to choose a model": ("compare", "report", "table", "rank", "pick", "policies", "sql"),
    "Use stored checkpoints": ("checkout", "rescore"),
    "Look after the warehouse": ("status", "check", "export", "prune", "drop"),
}


class ListedByJob(ChecksRepeats):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        others = [name for name in self.commands if not any(name in names for names in JOBS.values())]
        widest = max(map(len, self.commands))
        for job, names in {**JOBS, "Others": others}.items():
            rows = [(name.ljust(widest), (self.commands[name].help or "").split("\n\n")[0]) for name in names]
            if rows:
                with formatter.section(job):
                    formatter.write_dl(rows)
