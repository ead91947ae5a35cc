"""Ridge regression with searched preprocessing (SearchCast; Huang, Xu and Darlow, arXiv 2606.27282)."""
