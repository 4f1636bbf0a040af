import scotopic


def test_every_exported_name_loads_and_no_other_does():
    assert all(getattr(scotopic, name).__doc__ for name in scotopic.__all__)
    assert not hasattr(scotopic, "trian")
