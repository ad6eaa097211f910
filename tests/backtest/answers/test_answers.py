"""How each type of answer is read and scored."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from hermes_backsearch.backtest.answers import answer_type
from hermes_backsearch.backtest.answers.interface import AnswerFormat, UnreadableError, percent
from hermes_backsearch.backtest.answers.number import LEVELS
from hermes_backsearch.backtest.answers.options import letter
from hermes_backsearch.pinning.replies import spoken

OPTIONS = ["x", "y", "z"]
BINARY, CHOICE, MULTI = (
    answer_type(AnswerFormat(type=name, options=OPTIONS)) for name in ("binary", "choice", "multi")
)
NUMBER, RANGED = (answer_type(AnswerFormat(type="number", range=each)) for each in (None, (0, 40)))
QUANTILES = 'Answer: {"0.1": 10, "0.25": 20, "0.5": 30, "0.75": 40, "0.9": 50}'


@pytest.mark.parametrize(
    "ending",
    [
        *("Probability: 0.3", "Probability: 30%", "Probability: **0.3**", "**Probability:** .3."),
        *("### Final probability: ~30 percent", "probability = 0,3", "Probability:\n\n0.30"),
        *("Probability: $\\boxed{0.3}$", "Probability: 30\\%", "- Probability (Yes): 3/10"),
        *('"Probability: 30%"', "“Probability: 0.3”", "Probability: 30\u202f%", "Probability: ０．３"),
        *("\\[ \\boxed{\\text{Probability: } 0.3} \\]", "```\nProbability: 0.3\n```", "> Probability: 0.3"),
        "Probability: 0.3\n\nSources: 12 pages, 2026, https://example.com/2026/01/15",
        "Probability: 0.3\nSo 30% it is.",
        "Probability: 0.8\nOn reflection:\nProbability: 0.3",
        "Probability: 0.8\n\nRevised probability: 0.3",
        "Probability: 0.8</think>Probability: 0.3",
        "Probability: 0.3\n<reasoning>Probability: 0.8</reasoning>",
    ],
)
def test_a_plain_spelling_of_a_probability_is_read(ending):
    assert BINARY.read(spoken(f"In 2025 it was 0.9.\n{ending}")) == 0.3


@pytest.mark.parametrize(("text", "value"), [("1", 1), ("0", 0), ("0.5%", 0.005), ("1\u202f%", 0.01)])
def test_the_ends_of_the_scale_are_read(text, value):
    assert BINARY.read(f"Probability: {text}") == value


@pytest.mark.parametrize(
    "reply",
    [
        *(
            "",
            "I would say 0.3",
            "So the probability is approximately 0.01 or 1%.",
            "Unlikely. Probability: 0.3",
        ),
        *(
            f"Probability: {text}"
            for text in (
                *(
                    "",
                    "30",
                    "130%",
                    "-0.3",
                    "0.3-0.4",
                    "20% to 30%",
                    "<1%",
                    "0.35 in 2026",
                    "1 in a thousand",
                ),
                *(
                    "0·25",
                    "0.3 (down from 0.45)",
                    "1,000",
                    "1/0",
                    *("50/50", "60/40", "0.", "0.9\nthat it does not happen", "0.9\nAgainst, that is."),
                    "0.3\nProbability: unknown",
                    "0.2*2",
                    "1²%",
                ),
                *(
                    "0.8\nActually, make that 0.3.",
                    "0.8\nOr rather one in ten.",
                    "0.8\nProbability of No: 0.7",
                ),
            )
        ),
        "<think>Probability: 0.3",
        "<think>Probability: 0.3</think>I cannot say.",
    ],
)
def test_what_is_not_certain_is_not_read(reply):
    with pytest.raises(UnreadableError):
        BINARY.read(spoken(reply))


@pytest.mark.parametrize(
    ("kind", "reply", "forecast"),
    [
        (CHOICE, 'Why.\n**Answer:** `{"A": 0.5, "C": 0.5}`.\nGood luck!', [0.5, 0, 0.5]),
        (CHOICE, 'Answer:\n```json\n{\n "A": 0.49,\n "B": 0.49\n}\n```', [0.5, 0.5, 0]),
        (CHOICE, 'Answer: {"A": 1}\n"Answer: {"B": 1}"', [0, 1, 0]),
        (MULTI, 'Answer: {"A": 0.9, "B": 0.9}', [0.9, 0.9, 0]),
        (NUMBER, QUANTILES.replace('"0.5"', '"0.50"'), [10, 20, 30, 40, 50]),
    ],
)
def test_an_object_is_read_whatever_its_decoration(kind, reply, forecast):
    assert kind.read(reply) == dict(zip(LEVELS if kind is NUMBER else OPTIONS, forecast, strict=True))


@pytest.mark.parametrize(
    ("kind", "reply", "fault"),
    [
        (CHOICE, "It is A.", "no line"),
        (CHOICE, "Answer: A", "one JSON object"),
        (CHOICE, 'Answer: {"A": 0.2, "A": 1}', "each key once"),
        (CHOICE, 'Answer: {"A": 0.5, "B": 0.47}', "sum to 0.97"),
        (CHOICE, 'Answer: {"A": 60, "B": 40}', "at A"),
        (CHOICE, 'Answer: {"A": true}', "at A"),
        (CHOICE, 'Answer: {"x": 1}', "from A to C"),
        (CHOICE, 'Answer: {"A": 1} or {"B": 1}', "goes on"),
        (CHOICE, 'Answer: {"A": 1}\nNo, B has 0.9.', "goes on"),
        (MULTI, "Answer: {}", "from A to C"),
        (NUMBER, QUANTILES.replace("30", "5"), "must not fall"),
        (NUMBER, QUANTILES.replace("30", "NaN"), "one JSON object"),
        (NUMBER, QUANTILES.replace("50", "1e999"), "at 0.9"),
        (NUMBER, QUANTILES.replace("50", "1e308"), "too large"),
        (NUMBER, 'Answer: {"0.5": 3}', "keys"),
    ],
)
def test_a_bad_object_gets_a_complaint_that_names_the_fault(kind, reply, fault):
    with pytest.raises(UnreadableError, match=fault):
        kind.read(reply)


def test_letters_go_on_after_z():
    assert [letter(number) for number in (0, 25, 26, 27, 52)] == ["A", "Z", "AA", "AB", "BA"]


def test_a_share_is_never_rounded_to_certainty():
    assert [*map(percent, (0.996, 0.9999, 1, 0.004, 0, 0.3))] == [
        "99.6%",
        ">99.9%",
        "100%",
        "0.4%",
        "0%",
        "30%",
    ]


shares = st.integers(0, 100).map(lambda n: n / 100)


@pytest.fixture
def metrics():
    return pytest.importorskip("sklearn.metrics", reason="scikit-learn is only in requirements-dev.txt")


@given(shares.filter(lambda share: share != 0.5), st.integers(0, 1))
def test_yes_no_scores_are_scikit_learns(metrics, share, outcome):
    assert BINARY.scores(share, outcome) == pytest.approx(
        {
            "brier": metrics.brier_score_loss([outcome], [share], pos_label=1),
            "log_loss": metrics.log_loss([outcome], [share], labels=[0, 1]),
            "accuracy": metrics.accuracy_score([outcome], [share > 0.5]),
        }
    )


@given(st.lists(st.integers(0, 50), min_size=3, max_size=3, unique=True), st.sampled_from(OPTIONS))
def test_choice_scores_are_scikit_learns(metrics, weights, outcome):
    chances = [weight / sum(weights) for weight in weights]
    assert CHOICE.scores(dict(zip(OPTIONS, chances, strict=True)), outcome) == pytest.approx(
        {
            "brier": metrics.brier_score_loss([outcome], [chances], labels=OPTIONS, scale_by_half=True),
            "log_loss": metrics.log_loss([outcome], [chances], labels=OPTIONS),
            "accuracy": metrics.accuracy_score([outcome], [OPTIONS[weights.index(max(weights))]]),
        }
    )


@given(st.lists(shares, min_size=3, max_size=3), st.lists(st.sampled_from(OPTIONS), unique=True))
def test_multi_scores_are_scikit_learns(metrics, chances, outcome):
    truth = [option in outcome for option in OPTIONS]
    assert MULTI.scores(dict(zip(OPTIONS, chances, strict=True)), outcome) == pytest.approx(
        {
            "brier": metrics.brier_score_loss(truth, chances, pos_label=True),
            "f1": metrics.f1_score(truth, [each >= 0.5 for each in chances], zero_division=1),
        }
    )


@given(st.integers(-20, 80))
def test_the_pinball_loss_is_scikit_learns_and_a_range_clips_and_scales_it(metrics, outcome):
    def loss(actual, quantiles):
        pairs = zip(LEVELS, quantiles, strict=True)
        return (
            sum(metrics.mean_pinball_loss([actual], [value], alpha=float(level)) for level, value in pairs)
            / 5
        )

    forecast = NUMBER.read(QUANTILES)
    assert NUMBER.scores(forecast, outcome) == pytest.approx(
        {"pinball": loss(outcome, [10, 20, 30, 40, 50]), "coverage": float(10 <= outcome <= 50)}
    )
    clipped = loss(min(max(outcome, 0), 40), [10, 20, 30, 40, 40])
    assert RANGED.scores(forecast, outcome)["pinball"] == pytest.approx(clipped / 40)


def test_a_correction_may_be_the_bare_value():
    assert (BINARY.read_correction("30%"), MULTI.read_correction('{"B": 1}')["y"]) == (0.3, 1)
    with pytest.raises(UnreadableError):
        BINARY.read_correction("About 0.3, or less.")
    with pytest.raises(UnreadableError, match="must not fall"):
        NUMBER.read_correction(QUANTILES.replace("30", "5").removeprefix("Answer: "))


def test_a_logarithmic_range_is_scored_on_its_own_scale():
    kind = answer_type(AnswerFormat(type="number", range=(1, 10**6), zero_point=0))
    assert kind.scores(dict.fromkeys(LEVELS, 1_000), 10)["pinball"] == pytest.approx(1 / 6)
    assert kind.uninformed()["0.5"] == pytest.approx(1_000)
    mirrored = answer_type(AnswerFormat(type="number", range=(-(10**6), -1), zero_point=0))
    assert mirrored.scores(dict.fromkeys(LEVELS, -1_000), -10)["pinball"] == pytest.approx(1 / 6)


TEXT = answer_type(AnswerFormat(type="text"))


@pytest.mark.parametrize(
    ("name", "right", "matches"),
    [
        *[("jorn  ANSEL.", "Jørn Ansel", True), ("U.S.A.", "the USA", True), ("Sao-Tome", "São Tomé", True)],
        *[("Bank of the West", "BankOfWest", True), ("1,000", "1000", True), ("2:1", "2-1", True)],
        *[("3.5", "35", False), ("-5", "5", False), ("C++", "C", False), ("Serie A", "Serie", False)],
        *[("Ansel, Brook or Cole", "Ansel", False), ("Ansel|Brook", "Ansel", False), ("कम", "काम", False)],
        *[("BBB", "BBB-", False), ("BBB−", "BBB-", True), ("bbb –", "BBB-", True), ("BBB+", "BBB-", False)],
        *[("A", "A-", False), ("A -", "A-", True), ("A", "A*", False), ("*A*", "A", True)],
        *[("BBB (stable)", "BBB- (stable)", False), ("–5", "5", False), ("-$5", "$5", False)],
        *[("3-5", "3.5", False), ("3,5", "3.5", True), (".5", "5", False), (".5", "0.5", True)],
        *[("Ansel–Brook", "Ansel Brook", True), ("Ansel - Brook", "Ansel-Brook", True)],
    ],
)
def test_names_match_only_if_they_are_equal_but_for_their_spelling(name, right, matches):
    assert TEXT.scores({name: 1}, [right])["accuracy"] == matches


@pytest.mark.parametrize(
    ("one", "other", "matches"),
    [
        ("HDL", "Harbour Defence League (HDL)", True),
        ("the harbour defence league", "Harbour Defence League (H.D.L.)", True),
        ("Harbour Defence League", "HDL [Harbour Defence League]", True),
        ("Harbour Defence League (HDL)", "HDL (the Harbour Defence League)", True),
        ("RBV", "Reserve Bank of Veldmark (RBV)", True),
        ("BoV", "The Bank of Veldmark (BoV)", True),
        ("HDL", "Harbour Defence League", False),
        ("High Dune Lobby (HDL)", "Harbour Defence League (HDL)", False),
        ("Ansel (Brook)", "Ansel", False),
        ("Ansel (Brook)", "Brook", False),
        ("Nigeria (NIGER)", "Niger", False),
        ("Brook (B)", "B", False),
        ("Harbour Defence League (HDL) or Ferry Union (FU)", "HDL", False),
        ("Harbour Defence League (HDL, FU)", "HDL", False),
    ],
)
def test_a_name_matches_either_half_only_of_a_name_with_its_own_initials(one, other, matches):
    for name, right in ((one, other), (other, one)):
        assert TEXT.scores({name: 1}, [right])["accuracy"] == matches


@pytest.mark.parametrize(
    ("given", "brier", "accuracy"),
    [
        ('{"UAE": 0.6, "Oman": 0.2}', 0.1, 1),
        ('{"Oman": 0.6}', 0.68, 0),
        ('{"UAE": 0.2, "UAE": 0.1, "the U.A.E.": 0.1, "United Arab Emirates": 0.1, "Oman": 0.4}', 0.205, 1),
        ('{"UAE": 0.5, "Oman": 0.5}', 0.25, 0.5),
        ('{"UAE": 0}', 0.5, 0),
        ("{}", 0.5, 0),
    ],
)
def test_named_answers_are_scored_as_a_choice_is(given, brier, accuracy):
    scores = TEXT.scores(TEXT.read(f"Answer: {given}"), TEXT.outcome("United Arab Emirates|UAE"))
    assert scores == pytest.approx({"brier": brier, "accuracy": accuracy})


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        ('{"a": 0.7, "b": 0.4}', "more than 1"),
        ('{"a": 0.1, "b": 0.1, "c": 0.1, "d": 0.1, "e": 0.1, "f": 0.1}', "more than five"),
        ('{"<your answer>": 0.5}', "your own answer"),
        ('{"?": 0.5}', "your own answer"),
        ('{"a": 60}', "at a"),
        ('{"a": {"b": 1}}', "at a"),
        ("Jorn Ansel", "one JSON object"),
    ],
)
def test_named_answers_that_break_the_rules_are_asked_again(given, fault):
    with pytest.raises(UnreadableError, match=fault):
        TEXT.read(f"Answer: {given}")


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```", "  {}\n"])
def test_a_correction_may_be_only_the_object_over_several_lines(form):
    assert MULTI.read_correction(form.format('{\n  "B": 1\n}'))["y"] == 1


@pytest.mark.parametrize(
    ("scale", "after", "is_doubted"),
    [(1, "", False), (2, "", False), (1, "\n(in millions)", True), (10**3, "", True), (10**-3, "", True)],
)
def test_quantiles_that_may_be_in_another_unit_are_doubted(scale, after, is_doubted):
    kind = answer_type(AnswerFormat(type="number", range=(5, 19)))
    forecast = {level: scale * value for level, value in kind.read(QUANTILES).items()}
    assert bool(kind.doubt(forecast, QUANTILES + after)) == is_doubted


class Inner(BaseModel):
    size: float = 0


class Outer(Inner):
    answer: Inner | None = None


def test_the_users_answer_is_read_whole_and_must_be_finite():
    kind = answer_type(AnswerFormat(type="custom"), Outer)
    reply = 'Answer: {\n"size": 1,\n"answer": {"size": 2}\n}'
    assert kind.read(reply) == kind.read_correction(reply[8:]) == {"size": 1, "answer": {"size": 2}}
    for bad in (reply.replace("1,", "1,,"), reply.replace("2", '"NaN"'), reply.replace("1", "1e999")):
        with pytest.raises(UnreadableError):
            kind.read(bad)
