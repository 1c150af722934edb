import pytest

from tweetcat.errors import SettingsError
from tweetcat.settings import load_settings


def make_kubernetes_variables(service_name):
    prefix = service_name.upper().replace("-", "_")
    variables = {"SERVICE_HOST": "10.0.0.1", "SERVICE_PORT": "8000", "SERVICE_PORT_HTTP_METRICS": "9100"}
    variables["PORT"] = "tcp://10.0.0.1:8000"
    for port, protocol in [(8000, "tcp"), (9100, "udp")]:
        name = f"PORT_{port}_{protocol.upper()}"
        variables[name] = f"{protocol}://10.0.0.1:{port}"
        variables |= {f"{name}_PROTO": protocol, f"{name}_PORT": str(port), f"{name}_ADDR": "10.0.0.1"}
    return {f"{prefix}_{name}": value for name, value in variables.items()}


@pytest.mark.parametrize("service_name", ["tweetcat", "tweetcat-dashboard", "tweetcat-kafka", "tweetcat-worker-2"])
def test_kubernetes_service_variables_are_ignored(monkeypatch, service_name):
    expected = load_settings()
    for name, value in make_kubernetes_variables(service_name).items():
        monkeypatch.setenv(name, value)
    assert load_settings() == expected


@pytest.mark.parametrize("name", ["TWEETCAT_HOTS", "TWEETCAT_KAFKA_HOST", "TWEETCAT_KAFKA_PORT", "TWEETCAT_PORT"])
def test_an_unknown_variable_is_reported(monkeypatch, name):
    monkeypatch.setenv(name, "9092")
    with pytest.raises(SettingsError, match=f"Unknown setting {name}"):
        load_settings()


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("rules", '"hello, world" lang:en', ('"hello, world" lang:en',)),
        ("rules", r'cats, "a \", b" OR "c,d" ,dogs,', ("cats", r'"a \", b" OR "c,d"', "dogs")),
        ("rules", '5" nails,screws', ('5" nails', "screws")),
        ("kafka_properties", "debug=broker,topic, linger.ms=5,", ("debug=broker,topic", "linger.ms=5")),
        ("hashtags", "golf, #pga tennis", ("golf", "#pga", "tennis")),
    ],
)
def test_a_list_variable_is_split_only_between_items(monkeypatch, key, value, expected):
    monkeypatch.setenv(f"TWEETCAT_{key.upper()}", value)
    assert getattr(load_settings(), key) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ignore = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("categories = " + "{a = " * 5000 + "1" + "}" * 5000, "nested too deeply"),
        ("[categories" + ".a" * 2000 + "]", "Bad value for categories"),
        ('home = "~no-such-user/log"', "Bad value for home"),
    ],
    ids=["arrays", "inline-tables", "dotted-keys", "unknown-user"],
)
def test_an_unusable_settings_file_is_a_settings_error(save, content, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(save("tweetcat.toml", content))
