from pathlib import Path

import pytest

from tests.rollout.running import results, roll, rollouts
from tests.rollout.small_model import tool_calling_server, with_examples

pytestmark = pytest.mark.slow

ENVIRONMENT = """
class Weather:
    tasks = [{"task_id": "oslo", "prompt": "What is the weather in Oslo?"}]

    def __init__(self, task):
        self.asked, self.read_tools = [], [self.weather]

    def weather(self, city: str):
        self.asked.append(city)
        return "snowy"

    def check(self, messages):
        return self.asked == ["Oslo"] and "snow" in messages[-1]["content"]
"""


def example(city, weather):
    call = ("weather", {"city": city}, weather)
    return f"What is the weather in {city}?", call, f"It is {weather}."


def test_a_real_model_calls_a_tool_and_uses_its_result():
    Path("weather.py").write_text(ENVIRONMENT)
    prompt = with_examples("Use the tools.", example("Rome", "sunny"), example("Lima", "foggy"))
    Path("prompt.txt").write_text(prompt)
    with tool_calling_server() as url:
        flags = ["--base-url", url, "--instructions", "prompt.txt", "--temperature", 0]
        roll(None, *flags, "--max-tokens", 40, "--max-steps", 3, environment="weather.py:Weather")
    [run] = rollouts()
    assert results(run) == [("snowy", False)]
    assert run["final_label"] == 1
