"""American options: telling the style, and taking the premium for early exercise off and on."""
