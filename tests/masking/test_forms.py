"""Secrets that only their name or command gives away."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from misstep.masking import Masker
from misstep.readers import parse_run
from tests.masking.forms import PASSWORDS, PLAIN, TOKENS, WORDS
from tests.masking.keys import KEY, MASK, leaks, noise
from tests.support import say, user

masked = Masker().text

RANDOM = [noise(32), noise(32, "0123456789abcdef"), f"{noise(20)}+/{noise(20, seed=1)}=="]
CHOSEN = ["hunter22", "Tr0ub4dor&3x", "Blue-Heron_42!", "p@ss#W0rd$9", "Winter.2031"]
CASES = [
    *((form, RANDOM + CHOSEN) for form in PASSWORDS),
    *((form, RANDOM) for form in TOKENS),
    *((form, ["swordfish", "48151623"]) for form in WORDS),
]


def depths(text):
    """As content, in a call's arguments, and in JSON inside those."""
    once = json.dumps({"command": text})
    return text, once, json.dumps({"body": once})


@pytest.mark.parametrize(("form", "secrets"), CASES, ids=[form for form, _ in CASES])
def test_the_secret_alone_is_masked_and_alike_at_any_depth(form, secrets):
    for secret in secrets:
        result = masked(form.replace("§", secret))
        assert MASK.sub("§", result) == form, secret
        assert tuple(map(masked, depths(form.replace("§", secret)))) == depths(result)
        assert masked(result) == result


@pytest.mark.parametrize("text", PLAIN)
def test_types_references_placeholders_and_ids_stay(text):
    assert tuple(map(masked, depths(text))) == depths(text)


@pytest.mark.parametrize("secret", [48151623, 'a"b\\c9d', "sésame\U0001f511x", "red fox at dawn"])
def test_json_stays_valid_and_keeps_its_layout(secret):
    def login(password, token):
        return depths(json.dumps({"password": password, "token": token, "n": 1}, indent=1))

    assert [MASK.sub("*", masked(text)) for text in login(secret, noise(32))] == [*login("*", "*")]


_SCRAPS = ["password", "token", "curl -u a", "hunter22", "12345", *"=:, '\"\\\n([é"]
_TEXTS = st.lists(st.sampled_from(_SCRAPS), max_size=6).map("".join)


@given(st.dictionaries(_TEXTS, _TEXTS | st.lists(_TEXTS, max_size=2), max_size=3))
def test_scraps_of_syntax_never_join_two_strings_of_json(value):
    assert len(json.loads(masked(json.dumps(value)), object_pairs_hook=list)) == len(value)


def test_the_masks_of_the_release_stay(tmp_path):
    (tmp_path / "cache").mkdir(exist_ok=True)
    (tmp_path / "cache/mask.key").write_bytes(b"made up")
    text = (
        f'{{"access_token": "{noise(32)}", "run": "DB_PASSWORD=hunter22; ftp://me:1234@a {KEY}"}}'
    )
    assert (
        " ".join(mask[8:-1] for mask in MASK.findall(masked(text)))
        == "f41756ed 0033033d 28037d7e 7a287573"
    )


def test_a_named_secret_is_followed_through_its_run_and_its_metadata():
    messages = [user("password: Blue-Heron_42!"), say("I typed Blue-Heron_42! there.")]
    run = Masker().run(parse_run({"messages": messages, "meta": {"token": noise(32)}}))
    assert run.messages[1].content == f"I typed {MASK.search(run.messages[0].content)[0]} there."
    assert noise(32) not in repr(run)


@pytest.mark.parametrize("unit", ["password=", "token", "key: '", "curl -u ", "mysql ", 'pwd="a '])
def test_a_long_text_of_names_is_got_through(unit):
    assert not leaks(KEY, masked(f"{unit * 3000}\n{KEY}"))
