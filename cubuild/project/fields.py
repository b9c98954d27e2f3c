"""The kinds of value that keys of the project file take."""

from typing import Annotated

from msgspec import Meta

from cubuild.project import forms


def about(description: str) -> Meta:
    return Meta(description=description)


def form(spelling: forms.TextForm | forms.ListForm | forms.PairsForm) -> Meta:
    return Meta(extra={"form": spelling})


NOT_EMPTY = Meta(min_length=1)

Name = Annotated[str, form(forms.NAME)]
OnePath = Annotated[str, form(forms.PATH)]
Paths = tuple[OnePath, ...]
Patterns = tuple[Annotated[str, form(forms.PATTERN)], ...]
Options = Annotated[tuple[Annotated[str, form(forms.FLAG)], ...], form(forms.FLAGS)]
Command = Annotated[
    tuple[Annotated[str, form(forms.ARGUMENT)], ...], form(forms.COMMAND), NOT_EMPTY
]
Defines = Annotated[
    dict[Annotated[str, form(forms.MACRO)], Annotated[str, form(forms.MACRO_VALUE)] | None],
    form(forms.DEFINES),
]
Standard = Annotated[str, form(forms.STANDARD)]
Architectures = Annotated[tuple[Annotated[str, form(forms.SM)], ...], form(forms.SET)]
