"""Panel to arrays: every model, behind one small contract."""
