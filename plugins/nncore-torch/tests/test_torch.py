from nncore.conformance.testing import conformance_test

test_conformance = conformance_test("torch")
