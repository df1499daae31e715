isoform_component(ir PUBLIC isoform_support Boost::headers)
