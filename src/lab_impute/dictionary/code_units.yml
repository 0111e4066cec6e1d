# The unit that a code or name of analytes.yml implies, for a result that states none. A model compiled this file.
#
# A LOINC code, like its OMOP concept, is of either mass or moles. It is listed under the unit that laboratories use for
# that property, if the analyte's conventional or SI unit has the other. High-sensitivity troponins are in ng/L.
# The properties are from LOINC's long names, MIRACUM's loinc-conversion and FinnGen's mappings.

mg/dL: [
  3094-0, 3013682,  # bun
  3091-6,  # urea
  2160-0, 3016723,  # creatinine
  2345-7, 74774-1, 3004501,  # glucose
  17861-6, 3006906,  # calcium
  38230-9, 17863-2, 17864-0, 59470-5, 59471-3,  # calcium_ionized
  19123-9, 3001420,  # magnesium
  2777-1, 3011904,  # phosphate
  3084-1, 3037556,  # uric_acid
  1975-2, 3024128,  # bilirubin
  1968-7, 15152-2, 3027597, 3019676,  # bilirubin_direct
  1971-1, 3007359,  # bilirubin_indirect
  14118-4, 59032-3, 30242-2, 30241-4,  # lactate
  75940-7, 21490733,  # potassium_whole_blood
  6299-2,  # bun_whole_blood
  38483-4, 3051825,  # creatinine_whole_blood
  2339-0, 41651-1, 41652-9, 3000483,  # glucose_whole_blood
  41653-7, 32016-8, 2340-8, 2341-6,  # glucose_bedside
  49765-1,  # calcium_whole_blood
  2093-3, 3027114,  # cholesterol
  2085-9, 18263-4, 3007070,  # hdl
  2089-1, 13457-7, 18262-6, 18261-8, 3028437, 3028288, 3009966,  # ldl
  2091-7, 13458-5, 3009596,  # vldl
  43396-1, 3044491,  # non_hdl
  2571-8, 3022192,  # triglycerides
  27353-2, 3005131,  # estimated_average_glucose
  1558-6,  # glucose_fasting
  29512-1,  # beta_hydroxybutyrate
  4024-6, 3000787,  # salicylate
  5643-2, 5640-8, 3025643,  # ethanol
  2161-8, 35674-1, 3017250,  # urine_creatinine
]

mmol/L: [
  14937-7,  # bun
  22664-7, 3020779,  # urea
  14749-6, 3013826,  # glucose
  2000-8, 3015377,  # calcium
  2601-3, 3012095,  # magnesium
  14879-1, 3003458,  # phosphate
  59260-0, 40762351,  # hemoglobin
  59467-1, 40762530,  # mchc
  59570-2, 72903-8, 43534077,  # bun_whole_blood
  15074-8, 39481-7, 39480-9, 3020491,  # glucose_whole_blood
  14743-9, 51596-5, 72516-8, 3001501, 43055143,  # glucose_bedside
  1996-8,  # calcium_whole_blood
  75928-2,  # hemoglobin_whole_blood
  14647-2, 3019900,  # cholesterol
  14646-4, 3023602,  # hdl
  22748-8, 39469-2, 69419-0, 3001308,  # ldl
  25371-6, 66126-4,  # vldl
  70204-3, 42868678,  # non_hdl
  14927-8, 3025839, 3048773,  # triglycerides
  53553-4, 3039720,  # estimated_average_glucose
  14771-0, 3018251,  # glucose_fasting
  14909-6, 3017950,  # salicylate
  14719-9, 15120-9, 3020191,  # ethanol
  14683-7, 3009508,  # urine_creatinine
]

umol/L: [
  14682-9, 3020564,  # creatinine
  14933-6, 3026493,  # uric_acid
  14631-6, 3006140,  # bilirubin
  14629-0, 29760-6, 3005772, 3028638,  # bilirubin_direct
  14630-8, 3007242,  # bilirubin_indirect
  59826-8, 40762887,  # creatinine_whole_blood
  14798-3, 3022948,  # iron
  14800-7, 3009577,  # tibc
  22674-6,  # transferrin
  31012-8, 39797-6, 39796-8, 3010935,  # vancomycin
  47109-4, 22747-0, 22746-2, 3003506,  # gentamicin
  50927-3, 22752-0, 22751-2,  # tobramycin
  14877-5, 3019779,  # phenytoin
  14946-8, 3009466,  # valproate
  14639-9, 3018980,  # carbamazepine
  14874-2, 3009410,  # phenobarbital
  14915-3, 3018851,  # theophylline
  14581-3, 3020485,  # acetaminophen
]

ug/dL: [
  22763-7,  # ammonia
  2498-4, 3002400,  # iron
  2500-7, 3021044,  # tibc
  3026-2, 3016991,  # total_t4
  2143-6, 83088-5, 9813-7, 3009682,  # cortisol
]

nmol/L: [
  56887-3,  # myoglobin
  14732-2, 3021960,  # folate
  14635-7, 40771025,  # vitamin_d
  14921-1, 3014620,  # total_t4
  14930-2, 3008304,  # total_t3
  14675-3, 83090-1,  # cortisol
  14913-8, 3017446,  # testosterone
  14698-5, 3027456,  # digoxin
]

pmol/L: [
  83108-1,  # nt_probnp
  14723-1, 3010424,  # ferritin
  14685-2, 3009035,  # vitamin_b12
  14920-3, 3008486,  # free_t4
  14928-6, 3026989,  # free_t3
  14796-7,  # serum_insulin
  14866-8, 3010566,  # pth
]

pg/mL: [
  2132-9, 3000593,  # vitamin_b12
  3051-0, 3026925,  # free_t3
  2731-8, 3000067,  # pth
]

ng/mL: [
  2284-8, 3036987,  # folate
  1989-3, 62292-8, 3020149, 40765040,  # vitamin_d
  10535-3, 83093-5, 3011335,  # digoxin
]

ng/dL: [
  3024-7, 6892-4, 3008598,  # free_t4
  3053-6, 3010340,  # total_t3
  2986-8, 49041-7, 3008893,  # testosterone
]

ug/mL: [
  3968-5, 3022616,  # phenytoin
  4086-5, 3016201,  # valproate
  3432-2, 3028639,  # carbamazepine
  3948-7, 3025411,  # phenobarbital
  3719-2,  # lithium
  4049-3, 3016072,  # theophylline
  3793-7,  # methotrexate
  3298-7, 3002617,  # acetaminophen
]

ng/L: [
  67151-1, 40769783, hs-tnt, hs-ctnt, high sensitivity troponin t,  # troponin_t
  89579-7, 36306105, hs-tni, hs-ctni, high sensitivity troponin i,  # troponin_i
  hypersensitive cardiac troponini,  # troponin_i
]

mmol/mol: [
  59261-8, 40762352,  # hba1c
]

"%": [
  4548-4, 17856-6, 4197971,  # hba1c
]

L/L: [
  71833-8,  # hematocrit
]

uIU/mL: [
  20448-7,  # serum_insulin
]
