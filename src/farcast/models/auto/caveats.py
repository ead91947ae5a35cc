def caveats(base, panel, origins):
    return []
