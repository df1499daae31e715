# It reads the plan's types, and links none of the planner's code.
isoform_component(plan_proof PUBLIC isoform_verify)
