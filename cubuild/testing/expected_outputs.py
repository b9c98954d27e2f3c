"""Compares what an entry point gave with the variables of a reference file."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from cubuild.codegen.entry.values import Form, Signature, Sparse, as_sparse
from cubuild.project.test_spec import Comparison, Outputs
from cubuild.testing.compare import Comparer, shapes_agree
from cubuild.util.errors import InputError, Problem


class ExpectedOutputs:
    def __init__(
        self, spec: Outputs, values: Mapping[str, Any], signature: Signature, holds_inputs: bool
    ) -> None:
        """With `holds_inputs`, the variable of an argument that is both is the input."""
        self._spec, self._order = (
            spec,
            signature.outputs[0].form.order if signature.outputs else "F",
        )
        outputs = [each for each in signature.outputs if not (holds_inputs and each.is_input)]
        self._expected = {each.name: values[n] for each in outputs if (n := each.name_in(values))}
        self.unchecked = [e.name for e in signature.outputs if e.name not in self._expected]
        missing = ", ".join(f"'{e.name}'" for e in outputs if e.name not in self._expected)
        if not outputs:
            message = f"{spec.reference} can hold no output of {signature.name}"
            remedy = "an argument that is an input too needs a second file for its new value"
            raise InputError(Problem(message, remedy if signature.outputs else "it has none"))
        # A variable that is no argument is likely to be a misspelled output.
        strays = values.keys() - {name for each in signature.parameters for name in each.names}
        if missing and (strays or not self._expected):
            message = f"{spec.reference} lacks the output {missing} of {signature.name}"
            raise InputError(Problem(message, f"it holds {', '.join(values) or 'nothing'}"))

    def check_inputs(self, signature: Signature, inputs: Mapping[str, Any], source: str) -> None:
        """Refuse an output that starts from its expected value, since idle code would pass."""
        for each in signature.optional:
            name, expected = each.name_in(inputs), self._expected.get(each.name)
            if not name or expected is None:
                continue
            if not any(self._compare(each.name, _untouched(each.form, inputs[name]), expected)):
                message = (
                    f"'{each.name}' in {source} already agrees with {self._spec.reference}, "
                    "so code that never writes it would pass"
                )
                remedy = f"remove it from {source} if it is an output, or else from the reference"
                raise InputError(Problem(message, remedy))

    def compare(self, outputs: Mapping[str, Any]) -> Iterator[Problem]:
        for name, expected in self._expected.items():
            yield from self._compare(name, outputs[name], expected)

    def _compare(self, path: str, actual: Any, expected: Any) -> Iterator[Problem]:
        if isinstance(actual, Sparse):
            problem = self._compare_sparse(path, actual, expected)
        elif np.asarray(actual).dtype == object:
            yield from self._compare_structs(path, np.asarray(actual), np.asarray(expected))
            return
        elif np.asarray(actual).dtype.kind == "U":
            ours, theirs = _text(actual), _text(expected)
            problem = None if ours == theirs else self._differs(path, f"{ours!r}, not {theirs!r}")
        else:
            expected = np.asarray(expected.toarray() if hasattr(expected, "toarray") else expected)
            problem = self._compare_numbers(path, np.asarray(actual), expected)
        yield from [problem] if problem else []

    def _compare_numbers(self, path: str, actual: Any, expected: Any) -> Problem | None:
        if expected.dtype.kind not in "biufc":
            return self._differs(path, "it holds numbers, and the reference does not")
        if not actual.size and not expected.size:
            return None
        return self._comparer(path).compare_arrays(actual, expected)

    def _compare_structs(self, path: str, actual: Any, expected: Any) -> Iterator[Problem]:
        if not shapes_agree(actual, expected, is_file=False):
            yield self._differs(path, f"it has the size {actual.shape}, not {expected.shape}")
            return
        shape = max(actual.shape, expected.shape, key=len)
        ours, theirs = (each.reshape(shape, order=self._order) for each in (actual, expected))
        for index in np.ndindex(shape):
            at = f"{path}[{','.join(map(str, index))}]" if actual.size > 1 else path
            fields = expected.dtype.names or theirs[index]
            for field, value in ours[index].items():
                if isinstance(fields, Mapping | tuple) and field in fields:
                    yield from self._compare(f"{at}.{field}", value, theirs[index][field])
                else:
                    yield self._differs(at, f"the reference has no field '{field}'")
            for field in fields if isinstance(fields, Mapping | tuple) else ():
                if field not in ours[index]:
                    yield self._differs(at, f"it lacks the field '{field}'")

    def _compare_sparse(self, path: str, actual: Sparse, expected: Any) -> Problem | None:
        """Compare the elements that either matrix stores, as a full one may not fit in memory."""
        try:
            matrices = actual, as_sparse(expected)
        except ValueError as error:
            return self._differs(path, f"the reference is no sparse matrix: {error}")
        if actual.shape != matrices[1].shape:
            return self._differs(path, f"it has the size {actual.shape}, not {matrices[1].shape}")
        rows = actual.shape[0]
        places = [each.columns() * rows + each.indices for each in matrices]
        stored = np.union1d(*places)
        ours, theirs = (np.zeros(stored.size, each.data.dtype) for each in matrices)
        for values, matrix, own in zip((ours, theirs), matrices, places, strict=True):
            values[np.searchsorted(stored, own)] = matrix.data
        return self._comparer(path).compare_arrays(
            ours, theirs, lambda at: [int(stored[at] % rows), int(stored[at] // rows)]
        )

    def _comparer(self, path: str) -> Comparer:
        spec = self._spec
        comparison = Comparison(
            reference=spec.reference,
            atol=spec.atol,
            rtol=spec.rtol,
            order="column" if self._order == "F" else "row",
        )
        return Comparer(path, comparison, is_file=False)

    def _differs(self, path: str, how: str) -> Problem:
        return Problem(f"{path} differs from {self._spec.reference}: {how}")


def _untouched(form: Form, value: Any) -> Any:
    """Return the output of code that leaves an argument as it was given."""
    slots: list[Any] = []
    form.pack(value, slots)
    return form.unpack((array.tobytes(form.order), size) for array, size in slots)


def _text(value: Any) -> Any:
    """Return a string, or the rows of a matrix of characters."""
    array = np.asarray(value)
    if array.dtype.kind not in "SU":
        return array.tolist()
    array = array.astype(str)
    rows = ["".join(row) for row in array.reshape(len(array), -1)] if array.size > 1 else []
    if array.ndim > 1 and array.size > max(array.shape):
        return rows
    return (
        rows
        if array.ndim == 1 and array.itemsize > 4 and rows
        else "".join(array.flat).rstrip("\0")
    )
