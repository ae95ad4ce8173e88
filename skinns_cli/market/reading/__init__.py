"""Reading tables as people save them, and recognising the vendors' layouts."""
