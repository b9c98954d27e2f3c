"""Which uses of the environment may read a variable that the code does not name."""

import pytest

from cubuild.util.environment import ANY_VARIABLE
from cubuild.util.script_variables import variables_read_by


@pytest.mark.parametrize(
    "code",
    [
        "import os\nenv = os.environ\nenv.get('CFG_' + name) or 1",
        "import os\ndef f(env=os.environ): return env.items()",
        "import os\ndef f(given): return given[name]\nf(os.environ)",
        "import os\ndef f(): return dict(os.environ)\nprint(f()[name])",
        "import os\nself.all = {**os.environ}\nprint(self.all)",
        "import os\ntemplate.render(env=os.environ)",
        "import os\ntext.format(**os.environ)",
        "import os\nget = os.getenv\nprint(get(name))",
        "import os\nprint(name in os.environ)",
        "import os\nos.system('env | grep CFG_')",
        "from os import environ as e\nprint(e[name])",
        "python3 -c 'import os; e = os.environ; print(e[name])'",
        "const all = process.env;",
        "for (keys %ENV) { print }",
        "ENV.each { |name| puts name }",
        "BEGIN { for (name in ENVIRON) print name }",
        "for each in $(env); do echo $each; done",
        "export -p >all",
        "all=$(env|sort)",
    ],
)
def test_any_other_use_counts_as_every_variable(code):
    assert ANY_VARIABLE in variables_read_by([code])


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("import os\ne = os.environ\nprint(e['a'], e.get('b'), 'c' in e)", "abc"),
        ("from os import getenv as get\nprint(get('a'))", "a"),
        ("import os\ne = os.environ.copy()\ne[name] = 1\ne.pop(name)\nrun(words, env=e)", ""),
        ("import os\nPopen(words, env=dict(os.environ, A='1') | more)", ""),
        ("import os\ndef f(): return {**os.environ}\ndef g(e): call(words, env=e)\ng(f())", ""),
        ("import os\nprint('see os.environ')  # or os.getenv(name)", ""),
        ("python3 -c \"import os; print(os.environ['A'], os.getenv('B'))\"", ""),
        ("spawn(process.env.CC, {env: {...process.env, A: 1}});", ""),
        ("ENV=test; cat $ENV.yaml; env A=1 true; cd env; set -x || true", ""),
        ("case $1 in set|get) true;; esac", ""),
        ("message($ENV{A})", ""),
        ("extern char **environ;\nint main() { execve(path, words, environ); }", ""),
    ],
)
def test_literal_lookups_and_children_read_no_others(code, names):
    assert variables_read_by([code]) == set(names)


def test_another_name_for_the_environment_is_followed_into_the_modules_that_import_it():
    settings = "import os\nenv = os.environ"
    assert not variables_read_by([settings, "import jinja2\nenv = make()\nenv.get_template(name)"])
    for user in ("from settings import env\nx = env[name]", "import s\nx = s.env[name]"):
        assert variables_read_by([settings, user]) == {ANY_VARIABLE}
