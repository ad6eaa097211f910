import json

import pytest

from helpers import CUTOFF, audit, turn

CATALOGUE = {
    "maker": {
        "models": {
            "old-4.5": {"knowledge": "2025-03", "release_date": "2026-06-01"},
            "old-latest": {"knowledge": "2025-03"},
            "auto": {"release_date": "2023-11-08"},
            "edge": {"knowledge": "2026-01"},
            "disputed": {"knowledge": "2025-01"},
            "released-early": {"release_date": "2025-09-29"},
            "released-late": {"release_date": "2026-09-29"},
        }
    },
    "reseller": {
        "models": {"maker/disputed": {"knowledge": "2026-05-02"}, "gemini-x": {"knowledge": "2026-04"}}
    },
    "google": {"models": {"gemini-x": {"knowledge": "2025-01"}}},
    "odd": [],
}


@pytest.mark.parametrize(
    ("model", "setting", "cutoff", "is_clean", "warning"),
    [
        ("maker/old-4-5:free", None, "2025-03-31", True, "may have gone on"),
        ("maker/old-4-5:free", "2025-03", "2025-03-31", True, None),
        ("maker/old-latest", None, None, True, "unknown"),
        ("openrouter/auto", None, None, True, "unknown"),
        ("gemini-x", None, "2025-01-31", True, None),
        ("released-early:online", None, "2025-09-29", False, None),
        ("edge", None, "2026-01-31", False, None),
        ("disputed", None, "2026-05-02", False, None),
        ("released-early", None, "2025-09-29", True, None),
        ("released-late", None, None, True, "unknown"),
        ("unlisted", None, None, True, "unknown"),
        ("edge", CUTOFF, CUTOFF, True, None),
        ("unlisted", "2026-02", "2026-02-28", False, None),
        ("unlisted", "March 2025", "2025-03-31", True, None),
        ("edge", "ignore", "ignored", True, "ignored"),
    ],
)
def test_a_model_trained_past_the_pin_spoils(env, tmp_path, model, setting, cutoff, is_clean, warning):
    (tmp_path / "models_dev_cache.json").write_text(json.dumps(CATALOGUE))
    env(BACKSEARCH_AS_OF=CUTOFF, BACKSEARCH_MODEL_CUTOFF=setting)
    with turn(model=model):
        pass
    env(BACKSEARCH_MODEL_CUTOFF="2020-01")  # the auditor's model is not the run's
    result = audit()
    assert (result.models, result.clean) == ([{"model": model, "provider": "p", "cutoff": cutoff}], is_clean)
    assert [warning in each for each in result.warnings if "training" in each] == [True] * bool(warning)


@pytest.mark.parametrize("content", ["", "[]", "{"])
def test_a_broken_catalogue_leaves_the_cutoff_unknown(env, tmp_path, content):
    (tmp_path / "models_dev_cache.json").write_text(content)
    env(BACKSEARCH_AS_OF=CUTOFF)
    with turn():
        pass
    assert (audit().reasons, audit().models[0]["cutoff"]) == ([], None)
