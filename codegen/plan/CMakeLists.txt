isoform_component(plan PUBLIC isoform_ir TEST rapidcheck)
