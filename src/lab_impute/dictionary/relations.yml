# What the values of one specimen must satisfy. A model compiled this file; no clinician has reviewed it.
#
#   whole, parts    The sum of `parts` is at most `whole`, which is an analyte or a number. No part is negative.
#   unit            The unit in which they are compared. An analyte whose unit cannot be converted to it is left out.
#                   All the relations of one analyte have the same unit.
#   kind            bound      The default.
#                   identity   The sum equals the whole.
#                   each       Every part alone is at most the whole.
#                   near_sum   The sum is usually the whole to within rounding, so a bound on that side alone would
#                              bias the intervals and draws. It limits only the point estimates.
#
# A whole is listed before any relation among its parts. An identity's last part is the one that is calculated.

- {whole: bilirubin, parts: [bilirubin_direct, bilirubin_indirect], unit: mg/dL, kind: identity}
- {whole: total_protein, parts: [albumin, globulin], unit: g/dL, kind: identity}
- {whole: calcium, parts: [calcium_ionized], unit: mmol/L}
# CK-MB is usually reported as a mass, which cannot be compared with an activity.
- {whole: ck, parts: [ck_mb], unit: U/L}

- {whole: cholesterol, parts: [hdl, non_hdl], unit: mg/dL, kind: identity}
- {whole: cholesterol, parts: [hdl, ldl], unit: mg/dL}
- {whole: cholesterol, parts: [hdl, vldl], unit: mg/dL}
- {whole: non_hdl, parts: [ldl, vldl], unit: mg/dL, kind: each}

- whole: wbc
  parts: [
    neutrophils_count, lymphocytes_count, monocytes_count, eosinophils_count, basophils_count, bands_count,
    immature_granulocytes_count, granulocytes_count, cd4_count]
  unit: 10^3/uL
  kind: each
- {whole: lymphocytes_count, parts: [cd4_count], unit: 10^3/uL}
# Bands and immature cells are left out of the sums, since some laboratories count them among the neutrophils.
- whole: wbc
  parts: [neutrophils_count, lymphocytes_count, monocytes_count, eosinophils_count, basophils_count]
  unit: 10^3/uL
  kind: near_sum
- whole: 100
  parts: [neutrophils_percent, lymphocytes_percent, monocytes_percent, eosinophils_percent, basophils_percent]
  unit: "%"
  kind: near_sum
