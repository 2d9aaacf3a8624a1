"""Turns the outcomes of a case into rows, judged as `ffk bench` judges its own."""

from collections.abc import Mapping

from results import Row, Value

from .case import Case
from .measure import Outcome


def judge(case: Case, outcomes: list[Outcome], common: Mapping[str, Value]) -> list[Row]:
    def is_right(outcome: Outcome) -> bool:
        return not outcome.failure and outcome.error <= case.tolerance

    peers = [each.median_us for each in outcomes if each.trial.impl != "ffk" and is_right(each)]
    best_peer_us = min(peers, default=None)
    rows = []
    for outcome in outcomes:
        is_ffk = outcome.trial.impl == "ffk"
        if outcome.failure:
            verdict = "FAILED" if is_ffk else "MISSING"
        elif not is_right(outcome):
            verdict = "WRONG"
        elif is_ffk and best_peer_us and outcome.median_us > best_peer_us:
            verdict = "LOSS"
        else:
            verdict = "ok"
        row: Row = {
            **common,
            **case.columns,
            "impl": outcome.trial.impl,
            "variant": outcome.trial.variant,
            "best_peer_us": best_peer_us,
            "verdict": verdict,
            "tolerance": case.tolerance,
            "bytes": case.read_bytes,
            "copies": case.copies,
            "kernels": outcome.kernels,
            "note": outcome.failure,
        }
        if not outcome.failure:
            row |= {"median_us": outcome.median_us, "spread": outcome.spread}
            row["error"] = outcome.error
        rows.append(row)
    return rows
