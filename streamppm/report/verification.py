"""What `verify` and `fit` print, as text and as JSON."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from streamppm.evaluation.holdout import Measure
from streamppm.evaluation.trials import Findings
from streamppm.evaluation.verdict import LABELS, Trial
from streamppm.report.terminal import labelled, warning_lines
from streamppm.report.wording import number
from streamppm.version import SCHEMA, __version__
from streamppm_connectors.options import written


class Verification:
    """The result of `streamppm.verify`.

    `verdict` is "advice_holds", "better_setting" or "factors_add_nothing". `fit_options` are the
    arguments of `streamppm.fit` for the setting to use, or None if factors add nothing.
    """

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self.verdict = findings.verdict.code
        self.fit_options = findings.verdict.pick.fit
        self.warnings = findings.warnings

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        findings, verdict = self._findings, self._findings.verdict
        return {
            "schema": SCHEMA,
            "version": __version__,
            "likelihood": findings.likelihood,
            "seed": findings.seed,
            "holdout": {
                "users": findings.users,
                "cells": findings.cells,
                "folds": findings.folds,
                "scored_cells": findings.held_out,
                "sampled": findings.sampled,
            },
            "trials": [_trial_to_dict(trial) for trial in findings.trials],
            "verdict": {
                "code": verdict.code,
                "message": verdict.message,
                "metric": verdict.metric,
                "pick": verdict.pick.name,
                "fit": verdict.pick.fit,
            },
            "warnings": [asdict(warning) for warning in findings.warnings],
        }

    def __str__(self) -> str:
        findings = self._findings
        lines = [labelled("", findings.verdict.message, 0)]
        if self.fit_options:
            lines.append(f"  streamppm fit LOG {_flags(self.fit_options)}")
        whose = f"a sample of {findings.users:,}" if findings.sampled else f"{findings.users:,}"
        scope = (
            f"{findings.held_out:,} held-out cells of {findings.cells:,}, from {whose} users, in "
            f"{findings.folds} fold{'s' * (findings.folds > 1)}. "
            "± is one standard error; gaps are judged user by user, which is sharper."
        )
        return "\n".join([*lines, "", *_table(findings), "", labelled("Scored", scope)])

    def __repr__(self) -> str:
        return "\n".join([str(self), *warning_lines(self.warnings)])


def fit_report(fit: Mapping[str, Any], folder: str | None) -> str:
    log, priors = fit["log"], fit["priors"]
    lines = [
        f"Trained {fit['method']} with K = {fit['k']} in {fit['sweeps']} sweeps.",
        labelled("Log", f"{log['cells']:,} cells, {log['users']:,} users × {log['items']:,} items"),
    ]
    gamma = priors["family"] == "gamma"
    family, names = ("Gamma", ("shape", "rate")) if gamma else ("Normal", ("mean", "variance"))
    for side in ("user", "item"):
        terms = ", ".join(f"{name} {number(priors[side][name])}" for name in names)
        lines.append(labelled(f"{side.title()}s", f"started from {family}({terms})"))
    return "\n".join([*lines, labelled("Saved", folder or "nowhere: --out DIR keeps the model")])


def _trial_to_dict(trial: Trial) -> dict[str, Any]:
    measures = {
        metric: {"value": measure.value, "standard_error": measure.standard_error}
        for metric, measure in trial.measures.items()
    }
    return {"name": trial.name, "fit": trial.fit, **dict.fromkeys(LABELS), **measures}


def _flags(fit: Mapping[str, Any]) -> str:
    return " ".join(word for option in fit.items() for word in written(*option))


def _table(findings: Findings) -> list[str]:
    metrics = list(findings.trials[0].measures)
    lines = [f"  {'Setting':<32}" + "".join(f"{LABELS[metric]:>21}" for metric in metrics)]
    for trial in findings.trials:
        mark = "*" if trial is findings.verdict.pick else " "
        cells = "".join(f"{_with_error(trial.measures.get(metric)):>21}" for metric in metrics)
        name = trial.name
        if trial is findings.trials[0] and trial.fit:
            name += f" (K = {trial.fit['k']})"
        lines.append(f"{mark} {name:<32}{cells}")
    return lines


def _with_error(measure: Measure | None) -> str:
    if measure is None:
        return "-"
    style = ".4f" if 0.001 <= abs(measure.value) < 100 else ".4g"
    return f"{measure.value:{style}} ± {measure.standard_error:{style}}"
