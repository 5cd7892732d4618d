import pytest

from ptc_ssh.runtime.names import check_bindings
from ptc_ssh.runtime.types import Binding, ErrorClass


@pytest.mark.parametrize(
    "name", ["", "1a", "a-b", "$x", "é", "a\n", "lambda", "typeof", "None", "match", "_", "console", "__dsh_main__"]
)
def test_a_name_that_some_language_cannot_give_is_refused(name):
    for binding in (Binding(name, {}), Binding("lab", {}, ErrorClass(name, "member"))):
        with pytest.raises(ValueError, match="choose another"):
            check_bindings([binding])


@pytest.mark.parametrize("name", ["", "name", "message", "stack", "args", "with_traceback", "add_note", "__x__"])
def test_a_member_property_that_exceptions_have_is_refused(name):
    with pytest.raises(ValueError, match="member property"):
        check_bindings([Binding("lab", {}, ErrorClass("LabError", name))])


def test_names_are_unique_across_namespaces_and_error_classes():
    first = Binding("__lab__", {"class": print, "a-b": print}, ErrorClass("Oops", "tool name"))
    check_bindings([first, Binding("other", {})])
    with pytest.raises(ValueError, match="'Oops' is used twice"):
        check_bindings([first, Binding("Oops", {})])
