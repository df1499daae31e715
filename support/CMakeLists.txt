isoform_component(support PUBLIC fmt::fmt)
