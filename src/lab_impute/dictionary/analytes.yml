# The built-in analytes, by group. A model compiled this file; no clinician has reviewed it.
#
#   label               The clinical name of the test.
#   group               Selects the analyte in lab_impute_analytes. `is_paper: true` marks the papers' 13 analytes.
#   specimen            Blood, serum or plasma by default.
#   unit, si_unit       The US conventional unit, and the SI unit where that differs. Every range is in `unit`.
#   molar_mass          In g/mol, of what the mass unit measures. It links mass to moles.
#   valence             Links moles to equivalents.
#   conversions         For a unit that dimensions cannot link to `unit`: the factor or [factor, offset] into `unit`.
#   limits              A result outside them is impossible. They are wide, because extreme results do occur.
#                       A lower limit of 0.01 rejects the zero that some systems store for "no value".
#   series_range        The range of the median of one series. It detects a wrong unit, which `limits` cannot.
#   thresholds          Rounded adult reference limits that span both sexes; for a drug, the therapeutic range.
#   max_gap_hours       For an analyte that follows a dose or an event: the most hours from an estimate to a result.
#   max_gap_reason      Why. The gap is about two half-lives. That of a gas is a day, so that a daily table can use it.
#   laboratory_analyte  For a blood-gas or bedside assay: the laboratory analyte that measures the same quantity.
#   count_analyte       For a percentage: the analyte that `names` and `eicu` mean if the result's unit is a count.
#   venous_analyte      For a blood gas: the analyte that it means if the specimen is venous or capillary.
#   molar_analyte       The analyte that is the same number in moles. It takes the molar results if this one is not read.
#   blood_range         For a name that is also a urine test: a coarse result outside it needs a stated specimen.
#   detection_limit     No assay reports less, so a result below it is not in the unit that its code implies.
#   homonym             The analyte that the entry's key means in any other spelling, such as with a space.
#   names               Aliases in any source. The entry's key is always one. long_names.tsv has LOINC's names.
#   loinc, omop, mimic, eicu, cdisc    LOINC codes, OMOP concepts, MIMIC item ids, eICU lab names, CDISC test codes.
#                       code_units.yml has the unit that a code implies.
#
# Codes are from MIT-LCP's mimic-code and the MIMIC and eICU demos; OHDSI's DataQualityDashboard; the CDISC pilot
# study and CDISC's controlled terminology; Synthea; the AmsterdamUMCdb and BlendedICU dictionaries; MIRACUM's
# loinc-conversion; AHRQ's LOINC worksheet; LOINC's common tests; and the mappings of FinnGen and the University of
# Tartu. A few are from other public code lists. docs/analytes.md gives credit.
# Limits, ranges, thresholds and gaps are judgements, checked against the demos.
#
# Omitted: qualitative tests and titres; ventilator settings, pulse oximetry and other vital signs; fluids other
# than blood and urine; and names that are ambiguous (troponin, d-dimer, o2 sat, pct, insulin).

# ---------------------------------------------------------------------------------------------------------- chemistry

sodium: {
  label: Sodium, group: chemistry, is_paper: true, unit: mmol/L, molar_mass: 22.990, valence: 1,
  limits: [50, 225], series_range: [90, 210], thresholds: [135, 145],
  names: [na, pna],
  loinc: [2951-2], omop: [3019550, 4097430], mimic: [50983, 52623], eicu: [sodium], cdisc: [SODIUM]}
potassium: {
  label: Potassium, group: chemistry, is_paper: true, unit: mmol/L, molar_mass: 39.098, valence: 1,
  limits: [0.01, 15], series_range: [1, 12], thresholds: [3.5, 5.1],
  names: [k, pk],
  loinc: [2823-3], omop: [3023103, 4245152], mimic: [50971, 52610, 51677], eicu: [potassium], cdisc: [K]}
chloride: {
  label: Chloride, group: chemistry, is_paper: true, unit: mmol/L, molar_mass: 35.453, valence: 1,
  limits: [50, 175], series_range: [50, 175], thresholds: [98, 107],
  names: [cl, pcl],
  loinc: [2075-0], omop: [3014576], mimic: [50902, 52535], eicu: [chloride], cdisc: [CL]}
# A chemistry panel's total CO2 is reported, and used, as bicarbonate.
bicarbonate: {
  label: Bicarbonate, group: chemistry, is_paper: true, unit: mmol/L, molar_mass: 61.017, valence: 1,
  limits: [0.01, 66], series_range: [1, 66], thresholds: [22, 29],
  names: [hco3, co2, bicarb, plco2, carbon dioxide, total co2, co2 total, total carbon dioxide, carbon dioxide total],
  loinc: [1963-8, 2028-9, 1962-0], omop: [3016293, 3015632], mimic: [50882, 51739], eicu: [bicarbonate],
  cdisc: [BICARB, CO2]}
# Some laboratories count potassium, which adds about 4. Bromide or a paraprotein can make the gap negative.
anion_gap: {
  label: Anion gap, group: chemistry, unit: mmol/L, valence: 1,
  limits: [-70, 90], series_range: [-70, 90], thresholds: [4, 16],
  names: [agap],
  loinc: [33037-3, 1863-0, 10466-1], omop: [3045716, 3037278, 4103762], mimic: [50868, 52500], eicu: [anion gap],
  cdisc: [ANIONG, ANIONG3, ANIONG4]}
# The mass is that of urea's two nitrogen atoms. In moles, urea and urea nitrogen are one number.
# By mass, urea is 2.14 times as much: see the next entry.
bun: {
  label: Urea nitrogen, group: chemistry, is_paper: true, unit: mg/dL, si_unit: mmol/L, molar_mass: 28.0134,
  limits: [0.01, 500], series_range: [0.5, 400], thresholds: [7, 20],
  names: [pbun, urea nitrogen, blood urea nitrogen],
  loinc: [3094-0, 14937-7], omop: [3013682, 4017361], mimic: [51006, 52647], eicu: [bun], cdisc: [BUN, UREAN]}
# Urea has no US conventional unit.
urea: {
  label: Urea, group: chemistry, unit: mmol/L, molar_mass: 60.056, molar_analyte: bun,
  limits: [0.01, 180], series_range: [0.2, 145], thresholds: [2.5, 7.8],
  loinc: [3091-6, 22664-7], omop: [3020779], cdisc: [UREA]}
# The molar mass gives the factor that laboratories use, 88.4, so that 106.08 umol/L is exactly 1.2 mg/dL.
creatinine: {
  label: Creatinine, group: chemistry, is_paper: true, unit: mg/dL, si_unit: umol/L, molar_mass: 113.12217194570,
  limits: [0.01, 66], series_range: [0.1, 28], thresholds: [0.5, 1.3],
  names: [cr, creat, pcre, scr],
  loinc: [2160-0, 14682-9], omop: [3016723, 3020564], mimic: [50912, 52546], eicu: [creatinine], cdisc: [CREAT]}
# MDRD and CKD-EPI. The codes for "among blacks" are omitted: they duplicate these for the same specimen.
egfr: {
  label: Estimated glomerular filtration rate, group: chemistry, unit: mL/min/1.73m2,
  conversions: {mL/min: 1},
  limits: [0.01, 2000], series_range: [1, 1000], thresholds: [60, null],
  names: [estimated gfr, estimated glomerular filtration rate],
  loinc: [33914-3, 77147-7, 62238-1, 98979-8, 69405-9, 48642-3, 88294-4],
  omop: [46236952, 40764999, 1619025, 3049187, 36303797, 44806420, 40771922], mimic: [50920, 52026],
  cdisc: [GFRBSCRT, GFRE, GFREI]}
bun_creatinine_ratio: {
  label: Urea nitrogen to creatinine ratio, group: chemistry, unit: null, conversions: {mg/mg: 1},
  limits: [0.01, 1000], series_range: [0.2, 400], thresholds: [10, 20],
  names: [bun/creatinine ratio],
  loinc: [3097-3, 44734-2], omop: [3018311, 3046485, 4112223], cdisc: [UREANCRT]}
# The upper threshold is for a random sample, since few hospital samples are fasting.
glucose: {
  label: Glucose, group: chemistry, is_paper: true, unit: mg/dL, si_unit: mmol/L, molar_mass: 180.16,
  limits: [0.01, 2700], series_range: [20, 2000], thresholds: [70, 140],
  names: [glu, pglu, gluc, glucose_serum],
  loinc: [2345-7, 14749-6, 74774-1], omop: [3004501, 3013826], mimic: [50931, 52569], eicu: [glucose], cdisc: [GLUC]}
# Calcium corrected for albumin is omitted.
calcium: {
  label: Total calcium, group: chemistry, unit: mg/dL, si_unit: mmol/L, molar_mass: 40.078, valence: 2,
  limits: [0.5, 40], series_range: [3.6, 25], thresholds: [8.5, 10.5],
  names: [ca, total calcium, calcium total, calcium_total],
  loinc: [17861-6, 2000-8], omop: [3006906, 3015377], mimic: [50893], eicu: [calcium], cdisc: [CA]}
# Samples from a citrate dialysis circuit are near 0.3, but a patient's median is not.
calcium_ionized: {
  label: Ionised calcium, group: chemistry, unit: mmol/L, molar_mass: 40.078, valence: 2,
  limits: [0.1, 5], series_range: [0.45, 3], thresholds: [1.12, 1.32],
  names: [ionized calcium, ionised calcium, calcium ionised, free calcium, ica, ca++, ionized ca],
  loinc: [1994-3, 1995-0, 12180-6, 34581-9, 41645-3, 38230-9, 17863-2, 17864-0, 59470-5, 59471-3, 47596-2],
  omop: [3021119, 3013784, 3044331, 3033705, 3021347], mimic: [50808, 51624], eicu: [ionized calcium], cdisc: [CAION]}
magnesium: {
  label: Magnesium, group: chemistry, unit: mg/dL, si_unit: mmol/L, molar_mass: 24.305, valence: 2,
  limits: [0.05, 35], series_range: [0.3, 20], thresholds: [1.6, 2.6],
  names: [mg],
  loinc: [19123-9, 2601-3], omop: [3001420, 3012095], mimic: [50960], eicu: [magnesium], cdisc: [MG]}
# The mass is that of phosphorus. The charge depends on pH, so equivalents are not converted.
phosphate: {
  label: Phosphate, group: chemistry, unit: mg/dL, si_unit: mmol/L, molar_mass: 30.974,
  limits: [0.05, 70], series_range: [0.3, 35], thresholds: [2.5, 4.5],
  names: [phos, phosphorus, inorganic phosphate, po4],
  loinc: [2777-1, 14879-1], omop: [3011904, 3003458], mimic: [50970], eicu: [phosphate], cdisc: [PHOS]}
# Rasburicase can lower it to zero.
uric_acid: {
  label: Uric acid, group: chemistry, unit: mg/dL, si_unit: umol/L, molar_mass: 168.11,
  limits: [0, 90], series_range: [0, 40], thresholds: [2.5, 7],
  names: [urate],
  loinc: [3084-1, 14933-6], omop: [3037556, 3026493], mimic: [51007], eicu: [uric acid], cdisc: [URATE]}
osmolality: {
  label: Measured osmolality, group: chemistry, unit: mOsm/kg, si_unit: mmol/kg,
  conversions: {mmol/kg: 1, mOsm/kg H2O: 1, mosmol/kg: 1},
  limits: [150, 650], series_range: [180, 550], thresholds: [275, 295],
  names: [serum osmolality],
  loinc: [2692-2], omop: [3008295], mimic: [50964], eicu: [serum osmolality], cdisc: [OSMLTY]}
ldh: {
  label: Lactate dehydrogenase, group: chemistry, unit: U/L,
  limits: [0.01, 200000], series_range: [20, 100000], thresholds: [120, 250],
  names: [lactate dehydrogenase, lactate dehydrogenase (ld)],
  loinc: [2532-0, 14805-6, 14804-9], omop: [3016436, 3005225, 3022250], mimic: [50954], eicu: [ldh], cdisc: [LDH]}
lipase: {
  label: Lipase, group: chemistry, unit: U/L,
  limits: [0.01, 200000], series_range: [0.01, 100000], thresholds: [null, 60],
  loinc: [3040-3], omop: [3004905], mimic: [50956], eicu: [lipase], cdisc: [LIPASET]}
amylase: {
  label: Amylase, group: chemistry, unit: U/L,
  limits: [0.01, 100000], series_range: [0.01, 50000], thresholds: [null, 100],
  loinc: [1798-8], omop: [3016771], mimic: [50867, 53087], eicu: [amylase], cdisc: [AMYLASE]}

# -------------------------------------------------------------------------------------------------------------- liver

albumin: {
  label: Albumin, group: liver, unit: g/dL, si_unit: g/L,
  limits: [0.1, 10], series_range: [0.6, 7], thresholds: [3.5, 5.2],
  names: [alb],
  loinc: [1751-7, 61151-7, 61152-5], omop: [3024561, 40763912], mimic: [50862, 53085, 52022], eicu: [albumin],
  cdisc: [ALB]}
total_protein: {
  label: Total protein, group: liver, unit: g/dL, si_unit: g/L,
  limits: [0.5, 22], series_range: [1.2, 18], thresholds: [6, 8.3],
  names: [protein total],
  loinc: [2885-2], omop: [3020630], mimic: [50976, 53096], eicu: [total protein], cdisc: [PROT]}
globulin: {
  label: Globulin, group: liver, unit: g/dL, si_unit: g/L,
  limits: [0.01, 18], series_range: [0.6, 14], thresholds: [2, 4],
  loinc: [2336-6, 10834-0, 13536-8], omop: [3021886, 3027970], mimic: [50930], cdisc: [GLOBUL]}
albumin_globulin_ratio: {
  label: Albumin to globulin ratio, group: liver, unit: null,
  limits: [0.01, 50], series_range: [0.05, 15], thresholds: [1, 2.5],
  names: [a/g ratio, albumin/globulin ratio],
  loinc: [1759-0], omop: [3020509], cdisc: [ALBGLOB]}
prealbumin: {
  label: Prealbumin, group: liver, unit: mg/dL, si_unit: g/L,
  limits: [0.01, 150], series_range: [1, 90], thresholds: [18, 40],
  names: [transthyretin],
  loinc: [14338-8, 46130-1], omop: [3013742], eicu: [prealbumin], cdisc: [PREALB]}
# The molar mass, 584.66 in fact, gives the factor that laboratories use, 17.1, so that 34.2 umol/L is exactly 2 mg/dL.
bilirubin: {
  label: Total bilirubin, group: liver, unit: mg/dL, si_unit: umol/L, molar_mass: 584.79532163743,
  limits: [0, 120], series_range: [0, 85], thresholds: [null, 1.2],
  names: [total bilirubin, bilirubin total, bili, tbili, tbil, bilirubin_total],
  loinc: [1975-2, 14631-6], omop: [3024128, 3006140], mimic: [50885, 53089], eicu: [total bilirubin], cdisc: [BILI]}
bilirubin_direct: {
  label: Direct bilirubin, group: liver, unit: mg/dL, si_unit: umol/L, molar_mass: 584.79532163743,
  limits: [0, 100], series_range: [0, 65], thresholds: [null, 0.3],
  names: [direct bilirubin, conjugated bilirubin, dbili, dbil, bilirubin_conjugated],
  loinc: [1968-7, 14629-0, 15152-2, 29760-6], omop: [3027597, 3005772, 3028638, 3019676], mimic: [50883],
  eicu: [direct bilirubin], cdisc: [BILDIR]}
bilirubin_indirect: {
  label: Indirect bilirubin, group: liver, unit: mg/dL, si_unit: umol/L, molar_mass: 584.79532163743,
  limits: [0, 80], series_range: [0, 50], thresholds: [null, 1],
  names: [indirect bilirubin, unconjugated bilirubin, bilirubin_unconjugated],
  loinc: [1971-1, 14630-8, 35192-4], omop: [3007359, 3007242], mimic: [50884], cdisc: [BILIND]}
alt: {
  label: Alanine aminotransferase, group: liver, unit: U/L,
  limits: [0.01, 70000], series_range: [1, 35000], thresholds: [null, 40],
  names: [alanine aminotransferase, alanine aminotransferase (alt), alanine transaminase, sgpt, alat,
    glutamic-pyruvic transaminase],
  loinc: [1742-6, 1743-4, 1744-2], omop: [3006923, 37393531, 3027388], mimic: [50861, 53084], eicu: [alt (sgpt)],
  cdisc: [ALT]}
# "Asparate" is MIMIC's spelling.
ast: {
  label: Aspartate aminotransferase, group: liver, unit: U/L,
  limits: [0.01, 100000], series_range: [1, 50000], thresholds: [null, 40],
  names: [aspartate aminotransferase, asparate aminotransferase (ast), aspartate transaminase, sgot, asat,
    glutamic-oxaloacetic transaminase],
  loinc: [1920-8, 30239-8, 88112-8], omop: [3013721], mimic: [50878, 53088], eicu: [ast (sgot)], cdisc: [AST]}
alp: {
  label: Alkaline phosphatase, group: liver, unit: U/L,
  limits: [0.01, 30000], series_range: [4, 15000], thresholds: [35, 130],
  names: [alkaline phosphatase, alk phos, alkphos, alkalinephos, alkaline_phosphatase],
  loinc: [6768-6], omop: [3035995, 37398460], mimic: [50863, 53086], eicu: [alkaline phos.], cdisc: [ALP]}
ggt: {
  label: Gamma-glutamyl transferase, group: liver, unit: U/L,
  limits: [0.01, 30000], series_range: [1, 15000], thresholds: [null, 60],
  names: [gamma glutamyl transferase, gamma glutamyltransferase, gamma gt, ggtp, gamma glutamyl transpeptidase,
    γ-glutamyl transpeptidase, γ-glutamyl transferase],
  loinc: [2324-2], omop: [3026910], mimic: [50927, 53093], cdisc: [GGT]}
# US laboratories mostly report moles.
ammonia: {
  label: Ammonia, group: liver, unit: umol/L, molar_mass: 17.031,
  limits: [0.01, 10000], series_range: [0.01, 5000], thresholds: [null, 50],
  names: [nh3],
  loinc: [16362-6, 22763-7, 35254-2], omop: [3011958], mimic: [50866], eicu: [ammonia], cdisc: [AMMONIA]}

# -------------------------------------------------------------------------------------------------------- blood_count

# Moles are of the monomer, one for each iron atom, as Dutch and Danish laboratories report.
hemoglobin: {
  label: Haemoglobin, group: blood_count, is_paper: true, unit: g/dL, si_unit: g/L, molar_mass: 16114.5,
  limits: [0.01, 30], series_range: [2, 26], thresholds: [12, 17.5],
  names: [hb, hgb, haemoglobin],
  loinc: [718-7, 59260-0, 20509-6], omop: [3000963, 40762351, 3027484], mimic: [51222, 51645, 51640], eicu: [hgb],
  cdisc: [HGB]}
hematocrit: {
  label: Haematocrit, group: blood_count, is_paper: true, unit: "%", si_unit: L/L,
  limits: [0.01, 80], series_range: [5, 80], thresholds: [36, 51],
  names: [hct, haematocrit, packed cell volume],
  loinc: [4544-3, 20570-8, 31100-1, 71833-8], omop: [3023314, 3009542, 4151358, 37393840], mimic: [51221, 51638, 51639],
  eicu: [hct], cdisc: [HCT]}
# MIMIC's "m" is a million, and so is "mil" for red cells.
rbc: {
  label: Red cell count, group: blood_count, unit: 10^6/uL, si_unit: 10^12/L, conversions: {m/uL: 1, mil/uL: 1},
  limits: [0.01, 15], series_range: [0.3, 11], thresholds: [4, 5.9],
  names: [rbc count, red blood cells, red blood cell count, red cell count, erythrocytes],
  loinc: [789-8, 26453-1], omop: [3020416, 3026361, 4030871], mimic: [51279], eicu: [rbc], cdisc: [RBC]}
mcv: {
  label: Mean corpuscular volume, group: blood_count, is_paper: true, unit: fL,
  limits: [40, 160], series_range: [40, 160], thresholds: [80, 100],
  names: [mean corpuscular volume, mean cell volume],
  loinc: [787-2, 30428-7], omop: [3023599, 3024731, 37393851], mimic: [51250], eicu: [mcv], cdisc: [MCV]}
mch: {
  label: Mean corpuscular haemoglobin, group: blood_count, unit: pg, molar_mass: 16114.5,
  conversions: {fmol(Fe): 16.1145, pg/cell: 1},
  limits: [5, 100], series_range: [9, 70], thresholds: [26, 34],
  names: [mean corpuscular hemoglobin, mean cell hemoglobin, mean cell haemoglobin, mean corpuscular haemoglobin],
  loinc: [785-6, 28539-5, 59468-9], omop: [3012030, 3035941, 40762531], mimic: [51248], eicu: [mch], cdisc: [MCH]}
# The older "%" means grams in 100 mL.
mchc: {
  label: Mean corpuscular haemoglobin concentration, group: blood_count, unit: g/dL, si_unit: g/L,
  molar_mass: 16114.5, conversions: {"%": 1, g/dL RBC: 1},
  limits: [15, 70], series_range: [22.5, 50], thresholds: [32, 36],
  names: [mean corpuscular hemoglobin concentration, mean corpuscular haemoglobin concentration],
  loinc: [786-4, 28540-3, 59467-1], omop: [3009744, 3003338, 37393850, 40762530], mimic: [51249], eicu: [mchc],
  cdisc: [MCHC]}
# A series above this range is RDW-SD, in fL.
rdw: {
  label: Red cell distribution width, group: blood_count, is_paper: true, unit: "%",
  limits: [0.01, 50], series_range: [8, 38], thresholds: [11.5, 14.5],
  names: [rdw-cv, red cell distribution width, red blood cell distribution width, rbc distribution width],
  loinc: [788-0, 30385-9], omop: [3019897, 3002385], mimic: [51277], eicu: [rdw], cdisc: [RDW]}
rdw_sd: {
  label: "Red cell distribution width, standard deviation", group: blood_count, unit: fL,
  limits: [15, 200], series_range: [25, 150], thresholds: [36, 47],
  names: [rbc distribution width sd, red cell distribution width sd],
  loinc: [21000-5, 30384-2], omop: [3015182, 3002888], mimic: [52172], cdisc: [RDWSD]}
platelets: {
  label: Platelet count, group: blood_count, is_paper: true, unit: 10^3/uL, si_unit: 10^9/L,
  limits: [0, 6000], series_range: [1, 4000], thresholds: [150, 400],
  names: [plt, platelet, platelet count, thrombocytes, platelet_count],
  loinc: [777-3, 26515-7], omop: [3024929, 3007461], mimic: [51265, 51704], eicu: [platelets x 1000], cdisc: [PLAT]}
mpv: {
  label: Mean platelet volume, group: blood_count, unit: fL,
  limits: [2, 35], series_range: [3, 25], thresholds: [7.5, 12],
  names: [mean platelet volume],
  loinc: [32623-1, 28542-9, 776-5], omop: [3043111, 3001123, 3024386, 4192368], mimic: [52142], eicu: [mpv],
  cdisc: [MPV]}
wbc: {
  label: White cell count, group: blood_count, is_paper: true, unit: 10^3/uL, si_unit: 10^9/L,
  limits: [0, 1100], series_range: [0, 900], thresholds: [4, 11],
  names: [wbc count, white blood cells, white blood cell count, white cell count, leukocytes, leucocytes],
  loinc: [6690-2, 26464-8, 804-5, 33256-9], omop: [3000905, 3010813, 4298431], mimic: [51301, 51300, 51755],
  eicu: [wbc x 1000], cdisc: [WBC]}
# mimic-code gives these MIMIC items the LOINC codes of a count, but their results are percentages.
reticulocytes_percent: {
  label: "Reticulocytes, % of red cells", group: blood_count, unit: "%", count_analyte: reticulocytes_count,
  limits: [0, 100], series_range: [0, 70], thresholds: [0.5, 2.5],
  names: [reticulocytes, reticulocyte count, retic],
  loinc: [4679-7, 17849-1, 31112-6], omop: [3027945, 3007124, 3002809], mimic: [51283, 51284],
  eicu: [reticulocyte count], cdisc: [RETIRBC]}
reticulocytes_count: {
  label: Reticulocyte count, group: blood_count, unit: 10^3/uL, si_unit: 10^9/L, conversions: {m/uL: 1000},
  limits: [0, 2000], series_range: [0.5, 1500], thresholds: [25, 100],
  names: [absolute reticulocyte count],
  loinc: [14196-0, 60474-4], omop: [3023520, 40763528], mimic: [51282], cdisc: [RETI]}
# It is not a fraction of a total, so it can exceed 100.
nucleated_rbc: {
  label: Nucleated red cells per 100 white cells, group: blood_count, unit: /100 WBC,
  count_analyte: nucleated_rbc_count, conversions: {"%": 1, "/100{WBCs}": 1},
  limits: [0, 5000], series_range: [0, 2500], thresholds: [null, 1],
  names: [nrbc, nucleated rbcs, nucleated red cells, nucleated red blood cells],
  loinc: [58413-6, 19048-8, 18309-5], omop: [40761514], mimic: [51257], cdisc: [RBCNUCLE]}
nucleated_rbc_count: {
  label: Nucleated red cell count, group: blood_count, unit: 10^3/uL, si_unit: 10^9/L,
  limits: [0, 1000], series_range: [0, 500], thresholds: [null, 0.01],
  loinc: [771-6, 30392-5, 772-4], omop: [3001490, 3007238], cdisc: [RBCNUC]}
# Haemoglobin outside the red cells, which measures haemolysis. It is a thousandth of the blood count's.
free_hemoglobin: {
  label: Plasma free haemoglobin, group: blood_count, unit: mg/dL, si_unit: mg/L, molar_mass: 16114.5,
  limits: [0, 5000], series_range: [0, 2500], thresholds: [null, 15],
  names: [free haemoglobin, free hgb, free hb, hemoglobin free, plasma free hemoglobin, plasma free haemoglobin,
    plasma hemoglobin, plasma haemoglobin, plasma hgb, plasma hb, hemoglobin plasma, haemoglobin plasma, hgb plasma],
  loinc: [721-1]}
haptoglobin: {
  label: Haptoglobin, group: blood_count, unit: mg/dL, si_unit: g/L,
  limits: [0, 2000], series_range: [0, 1200], thresholds: [30, 200],
  loinc: [4542-7], omop: [3012336], mimic: [50935], eicu: [haptoglobin], cdisc: [HAPTOG]}

# ------------------------------------------------------------------------------------------------------- differential
# A cell type's bare name can mean its percentage of white cells or its count, depending on the result's unit.
# MIMIC's lymphocytes from flow cytometry (51245, 52769) repeat the differential's, and are omitted.

# A manual differential reports segmented neutrophils instead of neutrophils.
neutrophils_percent: {
  label: "Neutrophils, %", group: differential, unit: "%", count_analyte: neutrophils_count,
  limits: [0, 100], series_range: [0, 100], thresholds: [40, 75],
  names: [neutrophils, neutrophil, neut, polys, neutro],
  loinc: [770-8, 26511-6, 23761-0, 26505-8, 769-0, 32200-8], omop: [3008342, 3018010, 3017354], mimic: [51256],
  eicu: [-polys], cdisc: [NEUTLE, NEUTSGLE]}
# The count of segmented neutrophils is omitted: it lacks the bands, and is reported beside this one.
neutrophils_count: {
  label: Neutrophil count, group: differential, unit: 10^3/uL, si_unit: 10^9/L,
  limits: [0, 700], series_range: [0, 400], thresholds: [1.5, 7.5],
  names: [anc, absolute neutrophil count, absolute neutrophils, neutrophil count, neutrophils_absolute],
  loinc: [751-8, 26499-4, 753-4], omop: [3013650, 3017732, 4148615, 3017501], mimic: [52075], cdisc: [NEUT]}
lymphocytes_percent: {
  label: "Lymphocytes, %", group: differential, unit: "%", count_analyte: lymphocytes_count,
  limits: [0, 100], series_range: [0, 100], thresholds: [20, 45],
  names: [lymphocytes, lymphocyte, lymphs, lymph, lym],
  loinc: [736-9, 26478-8, 737-7], omop: [3037511, 3002030, 3038058], mimic: [51244], eicu: [-lymphs], cdisc: [LYMLE]}
lymphocytes_count: {
  label: Lymphocyte count, group: differential, unit: 10^3/uL, si_unit: 10^9/L,
  limits: [0, 1100], series_range: [0, 600], thresholds: [1, 4],
  names: [absolute lymphocyte count, absolute lymphocytes, lymphocyte count, lymphocytes_absolute],
  loinc: [731-0, 26474-7, 732-8], omop: [3004327, 3019198, 3003215, 4254663, 40487382], mimic: [51133], cdisc: [LYM]}
monocytes_percent: {
  label: "Monocytes, %", group: differential, unit: "%", count_analyte: monocytes_count,
  limits: [0, 100], series_range: [0, 100], thresholds: [2, 12],
  names: [monocytes, monocyte, monos, mono],
  loinc: [5905-5, 26485-3, 744-3], omop: [3011948, 3019069], mimic: [51254], eicu: [-monos], cdisc: [MONOLE]}
monocytes_count: {
  label: Monocyte count, group: differential, unit: 10^3/uL, si_unit: 10^9/L,
  limits: [0, 500], series_range: [0, 200], thresholds: [0.2, 1],
  names: [absolute monocyte count, absolute monocytes, monocyte count, monocytes_absolute],
  loinc: [742-7, 26484-6, 743-5], omop: [3033575, 3001604, 3034107, 4194332], mimic: [52074, 51253], cdisc: [MONO]}
eosinophils_percent: {
  label: "Eosinophils, %", group: differential, unit: "%", count_analyte: eosinophils_count,
  limits: [0, 100], series_range: [0, 100], thresholds: [null, 7],
  names: [eosinophils, eosinophil, eos],
  loinc: [713-8, 26450-7, 714-6], omop: [3010457, 3006504, 3015956], mimic: [51200], eicu: [-eos], cdisc: [EOSLE]}
eosinophils_count: {
  label: Eosinophil count, group: differential, unit: 10^3/uL, si_unit: 10^9/L,
  limits: [0, 400], series_range: [0, 100], thresholds: [null, 0.5],
  names: [absolute eosinophil count, absolute eosinophils, eosinophil count, eosinophils_absolute],
  loinc: [711-2, 26449-9, 712-0], omop: [3028615, 3013115, 3009932, 4216098], mimic: [52073, 51199], cdisc: [EOS]}
basophils_percent: {
  label: "Basophils, %", group: differential, unit: "%", count_analyte: basophils_count,
  limits: [0, 100], series_range: [0, 100], thresholds: [null, 2],
  names: [basophils, basophil, basos, baso],
  loinc: [706-2, 30180-4, 707-0], omop: [3013869, 3022096], mimic: [51146], eicu: [-basos], cdisc: [BASOLE]}
basophils_count: {
  label: Basophil count, group: differential, unit: 10^3/uL, si_unit: 10^9/L,
  limits: [0, 200], series_range: [0, 40], thresholds: [null, 0.2],
  names: [absolute basophil count, absolute basophils, basophil count, basophil count(#), basophils_absolute],
  loinc: [704-7, 26444-0, 705-4], omop: [3013429, 3006315, 3027651, 4172647, 37398676], mimic: [52069], cdisc: [BASO]}
bands_percent: {
  label: "Band neutrophils, %", group: differential, unit: "%", count_analyte: bands_count,
  limits: [0, 100], series_range: [0, 100], thresholds: [null, 10],
  names: [bands, band neutrophils],
  loinc: [26508-2, 764-1, 35332-6], omop: [3004809], mimic: [51144], eicu: [-bands], cdisc: [NEUTBLE]}
bands_count: {
  label: Band neutrophil count, group: differential, unit: 10^3/uL, si_unit: 10^9/L,
  limits: [0, 300], series_range: [0, 100], thresholds: [null, 0.7],
  loinc: [26507-4, 763-3], omop: [3018199], cdisc: [NEUTB]}
immature_granulocytes_percent: {
  label: "Immature granulocytes, %", group: differential, unit: "%", count_analyte: immature_granulocytes_count,
  limits: [0, 100], series_range: [0, 100], thresholds: [null, 1],
  names: [immature granulocytes],
  loinc: [38518-7, 71695-1], omop: [3050479, 42869452], mimic: [52135], cdisc: [GRANIMLE]}
immature_granulocytes_count: {
  label: Immature granulocyte count, group: differential, unit: 10^3/uL, si_unit: 10^9/L,
  limits: [0, 500], series_range: [0, 250], thresholds: [null, 0.1],
  loinc: [51584-1, 53115-2], omop: [3040168, 3041084], cdisc: [GRANIM]}
granulocytes_count: {
  label: Granulocyte count, group: differential, unit: 10^3/uL, si_unit: 10^9/L,
  limits: [0, 700], series_range: [0, 400], thresholds: [1.5, 8.3],
  loinc: [30394-1], omop: [3035715], mimic: [51218], cdisc: [GRAN]}
atypical_lymphocytes_percent: {
  label: "Atypical lymphocytes, %", group: differential, unit: "%",
  limits: [0, 100], series_range: [0, 100], thresholds: [null, 5],
  loinc: [13046-8, 735-1], omop: [3013498], mimic: [51143], cdisc: [LYMATLE]}
metamyelocytes_percent: {
  label: "Metamyelocytes, %", group: differential, unit: "%",
  limits: [0, 100], series_range: [0, 100], thresholds: [null, 1],
  loinc: [28541-1, 740-1], omop: [3002179], mimic: [51251], cdisc: [METAMYLE]}
myelocytes_percent: {
  label: "Myelocytes, %", group: differential, unit: "%",
  limits: [0, 100], series_range: [0, 100], thresholds: [null, 0.5],
  loinc: [26498-6, 749-2], omop: [3017181], mimic: [51255], cdisc: [MYCYLE]}
promyelocytes_percent: {
  label: "Promyelocytes, %", group: differential, unit: "%",
  limits: [0, 100], series_range: [0, 100], thresholds: [null, 0.5],
  loinc: [783-1, 26524-9], omop: [3011587], mimic: [51269], cdisc: [PROMYLE]}
blasts_percent: {
  label: "Blasts, %", group: differential, unit: "%",
  limits: [0, 100], series_range: [0, 100], thresholds: [null, 0.5],
  loinc: [26446-5, 709-6], omop: [3025159, 3023643], mimic: [51148], cdisc: [BLASTLE]}

# -------------------------------------------------------------------------------------------------------- coagulation
# Factor activities are omitted: they are percentages of normal, which can exceed 100.

inr: {
  label: International normalised ratio, group: coagulation, unit: null,
  limits: [0.3, 60], series_range: [0.5, 30], thresholds: [null, 1.2],
  names: [pt inr, inr(pt), international normalized ratio, international normalised ratio,
    international standard ratio],
  loinc: [6301-6, 38875-1, 34714-6, 46418-0], omop: [3022217, 3032080], mimic: [51237, 51675], eicu: [pt - inr],
  cdisc: [INR]}
# A series below this range is an INR.
prothrombin_time: {
  label: Prothrombin time, group: coagulation, unit: s,
  limits: [4, 400], series_range: [7, 300], thresholds: [9.5, 13.5],
  names: [pt, protime],
  loinc: [5902-2], omop: [3034426], mimic: [51274, 52921], eicu: [pt], cdisc: [PT]}
ptt: {
  label: Activated partial thromboplastin time, group: coagulation, unit: s,
  limits: [8, 600], series_range: [12, 400], thresholds: [25, 37],
  names: [aptt, partial thromboplastin time, activated partial thromboplastin time,
    activation of partial thromboplastin time],
  loinc: [14979-9, 3173-2], omop: [3018677, 3013466], mimic: [51275, 52923], eicu: [ptt], cdisc: [APTT]}
thrombin_time: {
  label: Thrombin time, group: coagulation, unit: s,
  limits: [4, 600], series_range: [7, 400], thresholds: [14, 21],
  loinc: [3243-3], omop: [3036489], mimic: [51297], cdisc: [TT]}
fibrinogen: {
  label: Fibrinogen, group: coagulation, unit: mg/dL, si_unit: g/L, molar_mass: 340000,
  limits: [0.01, 3000], series_range: [15, 2000], thresholds: [180, 400],
  names: [fibrinogen functional],
  loinc: [3255-7], omop: [3016407], mimic: [51214], eicu: [fibrinogen], cdisc: [FIBRINO, FIBRINOF]}
# Fibrinogen-equivalent units are about twice D-dimer units, but by no fixed factor, so the two are kept apart.
d_dimer_feu: {
  label: "D-dimer, fibrinogen-equivalent units", group: coagulation, unit: ng/mL, si_unit: mg/L,
  conversions: {ng/mL FEU: 1, ug/L FEU: 1, ug/mL FEU: 1000, mg/L FEU: 1000},
  limits: [0, 1000000], series_range: [30, 500000], thresholds: [null, 500],
  loinc: [48065-7], omop: [3051714], mimic: [50915, 51196]}
d_dimer_ddu: {
  label: "D-dimer, D-dimer units", group: coagulation, unit: ng/mL, si_unit: mg/L,
  conversions: {ng/mL DDU: 1, ug/L DDU: 1, ug/mL DDU: 1000, mg/L DDU: 1000},
  limits: [0, 500000], series_range: [15, 250000], thresholds: [null, 250],
  loinc: [48066-5, 48058-2], omop: [3048530], mimic: [52551]}

# ---------------------------------------------------------------------------------------------------------- blood_gas
# The plain names are arterial, or of unstated origin.
# CDISC's PH is omitted, since in most trials it is the urine's.

ph: {
  label: pH, group: blood_gas, unit: null, venous_analyte: ph_venous, blood_range: [6.6, 7.9],
  limits: [6, 8.2], series_range: [6.2, 8], thresholds: [7.35, 7.45],
  max_gap_hours: 24, max_gap_reason: It follows ventilation and resuscitation within hours,
  names: [arterial ph, ph arterial, ph_arterial],
  loinc: [11558-4, 2744-1], omop: [3010421, 3019977], mimic: [50820], eicu: [ph]}
# Ketoacidosis can lower it to 7 mmHg, so `series_range` detects a series in kPa only if it is not hypercapnic.
pco2: {
  label: Partial pressure of carbon dioxide, group: blood_gas, unit: mmHg, si_unit: kPa, venous_analyte: pco2_venous,
  limits: [2, 550], series_range: [7, 300], thresholds: [35, 45],
  max_gap_hours: 24, max_gap_reason: It follows ventilation and resuscitation within hours,
  names: [paco2, arterial pco2, pco2_arterial],
  loinc: [11557-6, 2019-8], omop: [3013290, 3027946], mimic: [50818], eicu: [paco2], cdisc: [PCO2]}
# The upper limit is pure oxygen at sea level, with a margin for the analyser's error.
po2: {
  label: Partial pressure of oxygen, group: blood_gas, unit: mmHg, si_unit: kPa, venous_analyte: po2_venous,
  limits: [1, 800], series_range: [16, 760], thresholds: [80, null],
  max_gap_hours: 24, max_gap_reason: It follows the oxygen that is given within minutes,
  names: [pao2, arterial po2, po2_arterial],
  loinc: [11556-8, 2703-7], omop: [3027315, 3027801], mimic: [50821], eicu: [pao2], cdisc: [PO2]}
oxygen_saturation: {
  label: Oxygen saturation by blood gas, group: blood_gas, unit: "%", venous_analyte: oxygen_saturation_venous,
  limits: [0.01, 100], series_range: [5, 100], thresholds: [94, null],
  max_gap_hours: 24, max_gap_reason: It follows the oxygen that is given within minutes,
  names: [sao2, so2_arterial],
  loinc: [20564-1, 2708-6, 2713-6, 51733-4], omop: [3013502, 3016502, 3011367, 4013965], mimic: [50817],
  eicu: [o2 sat (%)], cdisc: [OXYSAT]}
ph_venous: {
  label: Venous pH, group: blood_gas, unit: null,
  limits: [6, 8.2], series_range: [6.2, 8], thresholds: [7.31, 7.41],
  max_gap_hours: 24, max_gap_reason: It follows ventilation and resuscitation within hours,
  names: [venous ph],
  loinc: [2746-6, 19213-8], omop: [3012544, 3012388]}
pco2_venous: {
  label: Venous partial pressure of carbon dioxide, group: blood_gas, unit: mmHg, si_unit: kPa,
  limits: [2, 550], series_range: [10, 300], thresholds: [41, 51],
  max_gap_hours: 24, max_gap_reason: It follows ventilation and resuscitation within hours,
  names: [pvco2, venous pco2],
  loinc: [2021-4, 19212-0, 97538-3], omop: [3021447, 3021513, 1616989]}
po2_venous: {
  label: Venous partial pressure of oxygen, group: blood_gas, unit: mmHg, si_unit: kPa,
  limits: [1, 800], series_range: [9, 600], thresholds: [30, 50],
  max_gap_hours: 24, max_gap_reason: It follows the oxygen that is given within minutes,
  names: [pvo2, venous po2],
  loinc: [2705-2, 19211-2], omop: [3024354, 3038071]}
oxygen_saturation_venous: {
  label: Venous oxygen saturation, group: blood_gas, unit: "%",
  limits: [0.01, 100], series_range: [3, 100], thresholds: [60, 80],
  max_gap_hours: 24, max_gap_reason: It follows the oxygen that is given within minutes,
  names: [svo2, scvo2, so2_mixed_venous, so2_central_venous],
  loinc: [2711-0, 19224-5, 97549-0], omop: [3024928, 3018465, 1616373]}
base_excess: {
  label: Base excess, group: blood_gas, unit: mmol/L, valence: 1,
  limits: [-55, 65], series_range: [-45, 55], thresholds: [-2, 2],
  max_gap_hours: 24, max_gap_reason: It follows ventilation and resuscitation within hours,
  names: [baseexcess],
  loinc: [11555-0, 1925-7, 1927-3, 1926-5], omop: [3012501, 3003396, 3002032], mimic: [50802], eicu: [base excess],
  cdisc: [BASEEXCS]}
# Laboratories disagree on its sign, so it is not converted to a base excess.
base_deficit: {
  label: Base deficit, group: blood_gas, unit: mmol/L, valence: 1,
  limits: [-65, 55], series_range: [-55, 45], thresholds: [null, 2],
  max_gap_hours: 24, max_gap_reason: It follows ventilation and resuscitation within hours,
  loinc: [1922-4, 30318-0], eicu: [base deficit], cdisc: [BASEDEF]}
# Calculated beside the gas's bicarbonate, and 1 to 2 above it. Outside eICU, "Total CO2" is the chemistry panel's.
total_co2: {
  label: Total carbon dioxide by blood gas, group: blood_gas, homonym: bicarbonate, unit: mmol/L, valence: 1,
  limits: [0.01, 100], series_range: [1, 90], thresholds: [22, 30],
  max_gap_hours: 24, max_gap_reason: It follows ventilation and resuscitation within hours,
  names: [calculated total co2],
  loinc: [34728-6, 2026-3, 41647-9, 2027-1], omop: [3031147], mimic: [50804], eicu: [total co2]}
# Plasma and whole blood are one analyte, since most lactates come from a gas analyser.
lactate: {
  label: Lactate, group: blood_gas, unit: mmol/L, molar_mass: 90.08, valence: 1,
  limits: [0.01, 60], series_range: [0.1, 40], thresholds: [null, 2],
  max_gap_hours: 24, max_gap_reason: It clears within hours once perfusion is restored,
  names: [lactic acid],
  loinc: [32693-4, 2524-7, 2518-9, 2519-7, 14118-4, 59032-3, 30242-2, 32133-1, 30241-4],
  omop: [3047181, 3014111, 3018405, 3008037, 40762125], mimic: [50813, 52442, 53154], eicu: [lactate],
  cdisc: [LACTICAC]}
oxyhemoglobin: {
  label: Oxyhaemoglobin, group: blood_gas, unit: "%",
  limits: [0.01, 100], series_range: [5, 100], thresholds: [94, null],
  max_gap_hours: 24, max_gap_reason: It follows the oxygen that is given within minutes,
  names: [o2hb, fo2hb],
  loinc: [11559-2, 71839-5, 2714-4], omop: [3014646, 42869594], eicu: [oxyhemoglobin], cdisc: [HBOXHGB]}
carboxyhemoglobin: {
  label: Carboxyhaemoglobin, group: blood_gas, unit: "%",
  limits: [0, 100], series_range: [0, 90], thresholds: [null, 3],
  max_gap_hours: 6, max_gap_reason: Its half-life is 5 hours on air and about 1 on oxygen,
  names: [cohb, carboxyhaemoglobin],
  loinc: [20563-3, 2030-5, 2032-1], omop: [3023081, 3028653], mimic: [50805], eicu: [carboxyhemoglobin],
  cdisc: [HBCOHGB]}
methemoglobin: {
  label: Methaemoglobin, group: blood_gas, unit: "%",
  limits: [0, 100], series_range: [0, 95], thresholds: [null, 1.5],
  max_gap_hours: 12, max_gap_reason: Its half-life is a few hours once the exposure ends,
  names: [methb, methaemoglobin],
  loinc: [2614-6, 2615-3, 2617-9], omop: [3007930, 3006217, 3024889], mimic: [50814], eicu: [methemoglobin],
  cdisc: [HGBMHGB]}
# A gram of haemoglobin binds 1.39 mL, which sets the limit.
oxygen_content: {
  label: Oxygen content, group: blood_gas, unit: mL/dL, conversions: {mls/dL: 1, vol%: 1},
  limits: [0.01, 45], series_range: [1, 38], thresholds: [16, 23],
  max_gap_hours: 24, max_gap_reason: It follows the oxygen that is given within minutes,
  loinc: [34163-6, 19218-7, 59274-1], omop: [3044904], eicu: [o2 content], cdisc: [O2CT]}
alveolar_arterial_gradient: {
  label: Alveolar-arterial oxygen gradient, group: blood_gas, unit: mmHg, si_unit: kPa,
  limits: [-200, 760], series_range: [-100, 730], thresholds: [null, 25],
  max_gap_hours: 24, max_gap_reason: It follows the oxygen that is given within minutes,
  names: [a-a gradient, aado2],
  loinc: [19991-9], omop: [3007913], mimic: [50801]}

# -------------------------------------------------------------------------------------------------------- whole_blood
# Blood-gas and bedside assays, which differ a little from the laboratory's. Each has the units and ranges of
# its `laboratory_analyte`.

sodium_whole_blood: {
  label: "Sodium, whole blood", group: whole_blood, laboratory_analyte: sodium,
  unit: mmol/L, molar_mass: 22.990, valence: 1,
  limits: [50, 225], series_range: [90, 210], thresholds: [135, 145],
  loinc: [2947-0, 32717-1, 39791-9, 39792-7], omop: [3000285, 3043706, 3041473, 3038702], mimic: [50824, 52455]}
potassium_whole_blood: {
  label: "Potassium, whole blood", group: whole_blood, laboratory_analyte: potassium,
  unit: mmol/L, molar_mass: 39.098, valence: 1,
  limits: [0.01, 15], series_range: [1, 12], thresholds: [3.5, 5.1],
  loinc: [6298-4, 32713-0, 39789-3, 75940-7], omop: [3005456, 3043409, 3041354, 21490733], mimic: [50822, 52452]}
chloride_whole_blood: {
  label: "Chloride, whole blood", group: whole_blood, laboratory_analyte: chloride,
  unit: mmol/L, molar_mass: 35.453, valence: 1,
  limits: [50, 175], series_range: [50, 175], thresholds: [98, 107],
  loinc: [2069-3, 41650-3, 41649-5], omop: [3018572, 3031248, 3035285], mimic: [50806, 52434]}
# In eICU, HCO3 is the blood gas's. Elsewhere the name means the laboratory's.
bicarbonate_whole_blood: {
  label: "Bicarbonate, whole blood", group: whole_blood, laboratory_analyte: bicarbonate,
  unit: mmol/L, molar_mass: 61.017, valence: 1,
  limits: [0.01, 66], series_range: [1, 66], thresholds: [22, 29],
  loinc: [1959-6, 20565-8, 1960-4, 14627-4, 19229-4], omop: [3006576, 3014094, 3008152, 3027273], mimic: [50803],
  eicu: [hco3]}
anion_gap_whole_blood: {
  label: "Anion gap, whole blood", group: whole_blood, laboratory_analyte: anion_gap,
  unit: mmol/L, valence: 1,
  limits: [-70, 90], series_range: [-70, 90], thresholds: [4, 16],
  loinc: [73582-9, 73581-1, 73578-7, 41276-7], omop: [3039000, 43533607, 43533606, 43533603]}
bun_whole_blood: {
  label: "Urea nitrogen, whole blood", group: whole_blood, laboratory_analyte: bun,
  unit: mg/dL, si_unit: mmol/L, molar_mass: 28.0134,
  limits: [0.01, 500], series_range: [0.5, 400], thresholds: [7, 20],
  loinc: [6299-2, 59570-2, 72903-8], omop: [3004295, 43534100, 43534077]}
creatinine_whole_blood: {
  label: "Creatinine, whole blood", group: whole_blood, laboratory_analyte: creatinine,
  unit: mg/dL, si_unit: umol/L, molar_mass: 113.12217194570,
  limits: [0.01, 66], series_range: [0.1, 28], thresholds: [0.5, 1.3],
  loinc: [38483-4, 59826-8], omop: [3051825, 40762887], mimic: [52024]}
glucose_whole_blood: {
  label: "Glucose, whole blood", group: whole_blood, laboratory_analyte: glucose,
  unit: mg/dL, si_unit: mmol/L, molar_mass: 180.16,
  limits: [0.01, 2700], series_range: [20, 2000], thresholds: [70, 140],
  max_gap_hours: 12, max_gap_reason: It follows each meal and dose of insulin,
  loinc: [2339-0, 15074-8, 41651-1, 39481-7, 41652-9, 39480-9], omop: [3000483, 3020491, 3044242, 3038515],
  mimic: [50809, 52027]}
glucose_bedside: {
  label: "Glucose, bedside meter", group: whole_blood, laboratory_analyte: glucose,
  unit: mg/dL, si_unit: mmol/L, molar_mass: 180.16,
  limits: [0.01, 2700], series_range: [20, 2000], thresholds: [70, 140],
  max_gap_hours: 12, max_gap_reason: It follows each meal and dose of insulin,
  names: [bedside glucose, poc glucose, glucose poc, fingerstick glucose, capillary glucose, glucose_fingerstick],
  loinc: [41653-7, 14743-9, 32016-8, 51596-5, 2340-8, 72516-8, 2341-6],
  omop: [3034962, 3004077, 3040151, 3001501, 43055143], eicu: [bedside glucose]}
calcium_whole_blood: {
  label: "Total calcium, whole blood", group: whole_blood, laboratory_analyte: calcium,
  unit: mg/dL, si_unit: mmol/L, molar_mass: 40.078, valence: 2,
  limits: [0.5, 40], series_range: [3.6, 25], thresholds: [8.5, 10.5],
  loinc: [49765-1, 1996-8], omop: [3032503, 3005162]}
# mimic-code gives MIMIC's item the LOINC code of the blood count's haemoglobin.
hemoglobin_whole_blood: {
  label: Haemoglobin by blood gas, group: whole_blood, laboratory_analyte: hemoglobin,
  unit: g/dL, si_unit: g/L, molar_mass: 16114.5,
  limits: [0.01, 30], series_range: [2, 26], thresholds: [12, 17.5],
  loinc: [30313-1, 75928-2, 30350-3, 14775-1, 30351-1, 30352-9], omop: [21490721, 3002173], mimic: [50811]}
hematocrit_whole_blood: {
  label: Haematocrit by blood gas, group: whole_blood, laboratory_analyte: hematocrit,
  unit: "%", si_unit: L/L,
  limits: [0.01, 80], series_range: [5, 80], thresholds: [36, 51],
  loinc: [48703-3, 32354-3, 41654-5], omop: [3050746, 3023230], mimic: [50810, 52028]}

# ------------------------------------------------------------------------------------------------------------ cardiac
# Conventional and high-sensitivity troponins are one analyte. Each assay has its own threshold.

troponin_t: {
  label: Troponin T, group: cardiac, unit: ng/mL, si_unit: ng/L,
  limits: [0, 500], series_range: [0, 100], thresholds: [null, 0.014], detection_limit: 0.0003,
  max_gap_hours: 48, max_gap_reason: It peaks within a day of an injury and falls over the next days,
  names: [troponint, trop t, tnt, ctnt, hs-tnt, hs-ctnt, cardiac troponin t, high sensitivity troponin t],
  loinc: [6598-7, 67151-1], omop: [3019800, 40769783], mimic: [51003], eicu: [troponin - t], cdisc: [TROPONT]}
troponin_i: {
  label: Troponin I, group: cardiac, unit: ng/mL, si_unit: ng/L,
  limits: [0, 5000], series_range: [0, 1500], thresholds: [null, 0.04], detection_limit: 0.0003,
  max_gap_hours: 48, max_gap_reason: It peaks within a day of an injury and falls over the next days,
  names: [troponini, trop i, tni, ctni, hs-tni, hs-ctni, cardiac troponin i, high sensitivity troponin i,
    hypersensitive cardiac troponini],
  loinc: [10839-9, 89579-7], omop: [3021337, 36306105], mimic: [52642, 51002], eicu: [troponin - i],
  cdisc: [TROPONI, TROPONI3]}
# Rhabdomyolysis can exceed a million.
ck: {
  label: Creatine kinase, group: cardiac, unit: U/L,
  limits: [0.01, 5000000], series_range: [2, 2000000], thresholds: [null, 200],
  max_gap_hours: 72, max_gap_reason: It halves every 36 hours after an injury,
  names: [creatine kinase, creatine kinase (ck), creatine phosphokinase, cpk],
  loinc: [2157-6], omop: [3007220], mimic: [50910], eicu: [cpk], cdisc: [CK]}
# By mass. CK-MB activity, in U/L, is another test.
ck_mb: {
  label: Creatine kinase MB, group: cardiac, unit: ng/mL, si_unit: ug/L,
  limits: [0, 5000], series_range: [0, 2500], thresholds: [null, 5],
  max_gap_hours: 24, max_gap_reason: CK-MB is normal again 2 to 3 days after an injury,
  names: [ckmb, cpk-mb],
  loinc: [13969-1], omop: [3005785], mimic: [50911], eicu: [cpk-mb], cdisc: [CKMB]}
ck_mb_index: {
  label: Creatine kinase MB index, group: cardiac, unit: "%",
  limits: [0, 100], series_range: [0, 100], thresholds: [null, 5],
  max_gap_hours: 24, max_gap_reason: CK-MB is normal again 2 to 3 days after an injury,
  loinc: [49136-5, 20569-0, 12189-7], omop: [3048863, 3016311], mimic: [50908], eicu: [cpk-mb index], cdisc: [CKMBCK]}
myoglobin: {
  label: Myoglobin, group: cardiac, unit: ng/mL, si_unit: ug/L, molar_mass: 17500,
  limits: [0.01, 2000000], series_range: [1, 1000000], thresholds: [null, 90],
  max_gap_hours: 12, max_gap_reason: Its half-life is 2 to 3 hours,
  loinc: [2639-3, 56887-3], omop: [3005895], mimic: [51695], eicu: [myoglobin], cdisc: [MGB]}
bnp: {
  label: B-type natriuretic peptide, group: cardiac, unit: pg/mL, si_unit: ng/L, molar_mass: 3464,
  limits: [0, 200000], series_range: [0, 100000], thresholds: [null, 100],
  max_gap_hours: 72, max_gap_reason: It can halve within days of diuresis,
  names: [b-type natriuretic peptide, brain natriuretic peptide],
  loinc: [30934-4, 47092-2, 42637-9], omop: [3011960], eicu: [bnp], cdisc: [BNP]}
nt_probnp: {
  label: N-terminal pro-B-type natriuretic peptide, group: cardiac, unit: pg/mL, si_unit: ng/L, molar_mass: 8457,
  limits: [0, 1000000], series_range: [0, 500000], thresholds: [null, 125],
  max_gap_hours: 72, max_gap_reason: It can halve within days of diuresis,
  names: [ntprobnp, amino-terminal brain natriuretic peptide precursor,
    amino-terminal brain natriuretic peptide precursor(nt-probnp)],
  loinc: [33762-6, 83107-3, 83108-1], omop: [3029187], mimic: [50963], cdisc: [BNPPRONT]}

# ------------------------------------------------------------------------------------------------------------- lipids

cholesterol: {
  label: Total cholesterol, group: lipids, unit: mg/dL, si_unit: mmol/L, molar_mass: 386.65,
  limits: [0.01, 4000], series_range: [20, 2500], thresholds: [null, 200],
  names: [total cholesterol, cholesterol total, chol],
  loinc: [2093-3, 14647-2], omop: [3027114, 3019900, 4008265], mimic: [50907], eicu: [total cholesterol],
  cdisc: [CHOL]}
# A series below 3 is treated as mmol/L, although liver failure can give such values in mg/dL.
hdl: {
  label: HDL cholesterol, group: lipids, unit: mg/dL, si_unit: mmol/L, molar_mass: 386.65,
  limits: [0.01, 350], series_range: [3, 250], thresholds: [40, null],
  names: [hdl cholesterol, cholesterol hdl, hdl-c, high density lipoprotein],
  loinc: [2085-9, 14646-4, 18263-4], omop: [3007070, 3023602, 4101713, 4076704], mimic: [50904], eicu: [hdl],
  cdisc: [HDL]}
# Calculated or measured.
ldl: {
  label: LDL cholesterol, group: lipids, unit: mg/dL, si_unit: mmol/L, molar_mass: 386.65,
  limits: [0.01, 3000], series_range: [7, 1500], thresholds: [null, 130],
  names: [ldl cholesterol, cholesterol ldl, ldl-c, low density lipoprotein],
  loinc: [2089-1, 13457-7, 18262-6, 22748-8, 39469-2, 69419-0, 18261-8],
  omop: [3028437, 3028288, 3009966, 3001308, 4012479, 4191837], mimic: [50905, 50906], eicu: [ldl], cdisc: [LDL]}
vldl: {
  label: VLDL cholesterol, group: lipids, unit: mg/dL, si_unit: mmol/L, molar_mass: 386.65,
  limits: [0.01, 3000], series_range: [2, 1500], thresholds: [null, 30],
  names: [vldl cholesterol],
  loinc: [2091-7, 13458-5, 25371-6, 66126-4], omop: [3009596], cdisc: [VLDL]}
non_hdl: {
  label: Non-HDL cholesterol, group: lipids, unit: mg/dL, si_unit: mmol/L, molar_mass: 386.65,
  limits: [0.01, 4000], series_range: [10, 2500], thresholds: [null, 160],
  names: [non-hdl cholesterol],
  loinc: [43396-1, 70204-3], omop: [3044491, 42868678], cdisc: [NONHDL]}
cholesterol_hdl_ratio: {
  label: Total to HDL cholesterol ratio, group: lipids, unit: null,
  limits: [1, 500], series_range: [1, 250], thresholds: [null, 5],
  loinc: [9830-1], omop: [3011163, 4195214], mimic: [50903], cdisc: [CHOLHDL]}
# The mass is triolein's.
triglycerides: {
  label: Triglycerides, group: lipids, unit: mg/dL, si_unit: mmol/L, molar_mass: 885.4,
  limits: [0.01, 40000], series_range: [10, 20000], thresholds: [null, 150],
  names: [triglyceride, trig],
  loinc: [2571-8, 14927-8], omop: [3022192, 3025839, 3048773], mimic: [51000], eicu: [triglycerides], cdisc: [TRIG]}

# ------------------------------------------------------------------------------------------------------- iron_studies

iron: {
  label: Iron, group: iron_studies, unit: ug/dL, si_unit: umol/L, molar_mass: 55.845,
  limits: [0.01, 20000], series_range: [2, 10000], thresholds: [50, 170],
  names: [fe, serum iron],
  loinc: [2498-4, 14798-3], omop: [3002400, 3022948], mimic: [50952], eicu: [fe], cdisc: [IRON]}
tibc: {
  label: Total iron-binding capacity, group: iron_studies, unit: ug/dL, si_unit: umol/L, molar_mass: 55.845,
  limits: [5, 2000], series_range: [20, 1200], thresholds: [250, 450],
  names: [total iron binding capacity, iron binding capacity total],
  loinc: [2500-7, 14800-7], omop: [3021044, 3009577], mimic: [50953], eicu: [tibc], cdisc: [IBCT]}
transferrin: {
  label: Transferrin, group: iron_studies, unit: mg/dL, si_unit: g/L, molar_mass: 79570,
  limits: [0.01, 1200], series_range: [10, 800], thresholds: [200, 360],
  loinc: [3034-6, 22674-6], omop: [3004789], mimic: [50998], eicu: [transferrin], cdisc: [TFERRIN]}
transferrin_saturation: {
  label: Transferrin saturation, group: iron_studies, unit: "%",
  limits: [0, 100], series_range: [1, 100], thresholds: [20, 50],
  names: [tsat, iron saturation],
  loinc: [2502-3, 14801-5], omop: [3000185, 3009814], mimic: [51746], eicu: [fe/tibc ratio], cdisc: [TFRRNSAT]}
# Haemophagocytic syndromes reach several hundred thousand.
ferritin: {
  label: Ferritin, group: iron_studies, unit: ng/mL, si_unit: ug/L, molar_mass: 445000,
  limits: [0.01, 2000000], series_range: [0.01, 1000000], thresholds: [15, 400],
  loinc: [2276-4, 14723-1, 20567-4], omop: [3001122, 3010424], mimic: [50924], eicu: [ferritin], cdisc: [FERRITIN]}

# ----------------------------------------------------------------------------------------------------------- vitamins

vitamin_b12: {
  label: Vitamin B12, group: vitamins, unit: pg/mL, si_unit: pmol/L, molar_mass: 1355.4,
  limits: [0.01, 500000], series_range: [10, 200000], thresholds: [200, 900],
  names: [b12, cobalamin],
  loinc: [2132-9, 14685-2], omop: [3000593, 3009035], mimic: [51010], eicu: [vitamin b12], cdisc: [VITB12]}
# Red-cell folate is another test, in the hundreds.
folate: {
  label: Serum folate, group: vitamins, unit: ng/mL, si_unit: nmol/L, molar_mass: 441.4,
  limits: [0.01, 2000], series_range: [0.2, 200], thresholds: [4, null],
  names: [folic acid],
  loinc: [2284-8, 14732-2], omop: [3036987, 3021960], mimic: [50925, 52562], eicu: [folate], cdisc: [VITB9]}
vitamin_d: {
  label: 25-hydroxyvitamin D, group: vitamins, unit: ng/mL, si_unit: nmol/L, molar_mass: 400.64,
  limits: [0.01, 2500], series_range: [1, 1500], thresholds: [20, 100],
  names: [25-oh vitamin d, 25-hydroxyvitamin d],
  loinc: [1989-3, 62292-8, 14635-7], omop: [3020149, 40765040, 40771025], mimic: [50853], cdisc: [VTD2D3IT, V25HD3]}

# ------------------------------------------------------------------------------------------------------------ thyroid

tsh: {
  label: Thyroid-stimulating hormone, group: thyroid, unit: uIU/mL, si_unit: mIU/L,
  limits: [0, 3000], series_range: [0, 1500], thresholds: [0.4, 4.2],
  names: [thyroid stimulating hormone, thyrotropin],
  loinc: [3016-3, 11579-0, 11580-8], omop: [3009201, 3019170, 4197602, 37399332], mimic: [50993], eicu: [tsh],
  cdisc: [TSH]}
free_t4: {
  label: Free thyroxine, group: thyroid, unit: ng/dL, si_unit: pmol/L, molar_mass: 776.87,
  limits: [0, 40], series_range: [0, 9], thresholds: [0.8, 1.8],
  names: [ft4, t4 free, free thyroxine, thyroxine free],
  loinc: [3024-7, 14920-3, 6892-4], omop: [3008598, 3008486], mimic: [50995], eicu: [free t4], cdisc: [T4FR]}
total_t4: {
  label: Total thyroxine, group: thyroid, unit: ug/dL, si_unit: nmol/L, molar_mass: 776.87,
  limits: [0, 150], series_range: [0, 40], thresholds: [4.5, 12],
  names: [t4 total, total thyroxine],
  loinc: [3026-2, 14921-1], omop: [3016991, 3014620], mimic: [50994], eicu: [t4], cdisc: [T4]}
free_t3: {
  label: Free triiodothyronine, group: thyroid, unit: pg/mL, si_unit: pmol/L, molar_mass: 650.97,
  limits: [0.01, 100], series_range: [0.2, 50], thresholds: [2, 4.4],
  names: [ft3, t3 free, free triiodothyronine],
  loinc: [3051-0, 14928-6], omop: [3026925, 3026989], cdisc: [T3FR]}
total_t3: {
  label: Total triiodothyronine, group: thyroid, unit: ng/dL, si_unit: nmol/L, molar_mass: 650.97,
  limits: [0.01, 3000], series_range: [8, 1500], thresholds: [80, 200],
  names: [t3 total, total triiodothyronine],
  loinc: [3053-6, 14930-2], omop: [3010340, 3008304], mimic: [51001], eicu: [t3], cdisc: [T3]}

# ----------------------------------------------------------------------------------------------------------- diabetes

# The NGSP percentage. IFCC's mmol/mol is another scale, not a fraction: this is the master equation between them.
hba1c: {
  label: Haemoglobin A1c, group: diabetes, unit: "%", si_unit: mmol/mol, conversions: {mmol/mol: [0.09148, 2.152]},
  limits: [2.2, 30], series_range: [2.5, 22], thresholds: [null, 5.7],
  names: [a1c, hemoglobin a1c, haemoglobin a1c, glycated hemoglobin, glycated haemoglobin],
  loinc: [4548-4, 4549-2, 17856-6, 59261-8], omop: [3004410, 3005673, 4184637, 4197971, 40762352],
  mimic: [50852, 51631], cdisc: [HBA1C, HBA1CHGB]}
estimated_average_glucose: {
  label: Average glucose estimated from HbA1c, group: diabetes, unit: mg/dL, si_unit: mmol/L, molar_mass: 180.16,
  limits: [10, 850], series_range: [30, 600], thresholds: [null, 117],
  names: [eag],
  loinc: [27353-2, 53553-4], omop: [3005131, 3039720], mimic: [51613], cdisc: [EAGLUC]}
glucose_fasting: {
  label: Fasting glucose, group: diabetes, unit: mg/dL, si_unit: mmol/L, molar_mass: 180.16,
  limits: [0.01, 2700], series_range: [20, 2000], thresholds: [70, 100],
  names: [fasting glucose, fasting plasma glucose],
  loinc: [1558-6, 14771-0], omop: [3018251]}
# 1 uIU/mL is 6 pmol/L. Older tables give 6.945. The bare name is omitted, since in most tables it is a dose.
serum_insulin: {
  label: Insulin, group: diabetes, unit: uIU/mL, si_unit: pmol/L, conversions: {pmol/L: 0.166667},
  limits: [0, 100000], series_range: [0, 50000], thresholds: [2, 25],
  loinc: [20448-7, 14796-7], omop: [3016523, 3016244], mimic: [51676], cdisc: [INSULIN]}
beta_hydroxybutyrate: {
  label: Beta-hydroxybutyrate, group: diabetes, unit: mmol/L, molar_mass: 104.1, valence: 1,
  limits: [0, 50], series_range: [0, 30], thresholds: [null, 0.6],
  max_gap_hours: 24, max_gap_reason: It clears within a day of insulin or food,
  names: [bhb, bohb],
  loinc: [6873-4, 29512-1], omop: [3003985], mimic: [51567], cdisc: [BHYXBTR]}

# ----------------------------------------------------------------------------------------------------------- hormones

cortisol: {
  label: Cortisol, group: hormones, unit: ug/dL, si_unit: nmol/L, molar_mass: 362.46,
  limits: [0, 2000], series_range: [0, 500], thresholds: [5, 25],
  loinc: [2143-6, 14675-3, 83088-5, 83090-1, 9813-7], omop: [3009682, 3036481], mimic: [50909], eicu: [cortisol],
  cdisc: [CORTISOL]}
pth: {
  label: Intact parathyroid hormone, group: hormones, unit: pg/mL, si_unit: pmol/L, molar_mass: 9425,
  limits: [0, 20000], series_range: [0, 10000], thresholds: [15, 65],
  names: [parathyroid hormone],
  loinc: [2731-8, 14866-8], omop: [3000067, 3010566], mimic: [50965], cdisc: [PTHI]}
# The sexes' ranges do not overlap, so only the male upper limit is given.
testosterone: {
  label: Total testosterone, group: hormones, unit: ng/dL, si_unit: nmol/L, molar_mass: 288.42,
  limits: [0, 30000], series_range: [0, 15000], thresholds: [null, 1000],
  loinc: [2986-8, 14913-8, 49041-7], omop: [3008893, 3017446], mimic: [50988], cdisc: [TESTOS]}

# ------------------------------------------------------------------------------------------------------- inflammation

# The high-sensitivity assay measures the same protein.
crp: {
  label: C-reactive protein, group: inflammation, unit: mg/L,
  limits: [0, 1000], series_range: [0, 800], thresholds: [null, 5],
  names: [c-reactive protein, hs-crp, hscrp, high sensitivity c-reactive protein, c-reactive protein high sensitivity],
  loinc: [1988-5, 30522-7], omop: [3020460, 3010156], mimic: [50889, 51652], eicu: [crp, crp-hs], cdisc: [CRP]}
# The Westergren tube is 200 mm long.
esr: {
  label: Erythrocyte sedimentation rate, group: inflammation, unit: mm/h,
  limits: [0, 200], series_range: [0, 200], thresholds: [null, 20],
  names: [erythrocyte sedimentation rate, sedimentation rate, sed rate],
  loinc: [4537-7, 30341-2], omop: [3013707, 3015183], mimic: [51288], eicu: [esr], cdisc: [ESR]}
procalcitonin: {
  label: Procalcitonin, group: inflammation, unit: ng/mL, si_unit: ug/L,
  limits: [0, 10000], series_range: [0, 3000], thresholds: [null, 0.25],
  max_gap_hours: 72, max_gap_reason: It halves each day once an infection is controlled,
  loinc: [33959-8], omop: [3046279], cdisc: [PCT]}

# --------------------------------------------------------------------------------------------------------- immunology

igg: {
  label: Immunoglobulin G, group: immunology, unit: mg/dL, si_unit: g/L,
  limits: [0.01, 20000], series_range: [0.01, 15000], thresholds: [700, 1600],
  names: [immunoglobulin g],
  loinc: [2465-3], omop: [3005719], mimic: [50950], cdisc: [IGG]}
iga: {
  label: Immunoglobulin A, group: immunology, unit: mg/dL, si_unit: g/L,
  limits: [0, 20000], series_range: [0, 15000], thresholds: [70, 400],
  names: [immunoglobulin a],
  loinc: [2458-8], omop: [3007164], mimic: [50949], cdisc: [IGA]}
igm: {
  label: Immunoglobulin M, group: immunology, unit: mg/dL, si_unit: g/L,
  limits: [0, 20000], series_range: [0, 15000], thresholds: [40, 230],
  names: [immunoglobulin m],
  loinc: [2472-9], omop: [3028026], mimic: [50951], cdisc: [IGM]}
complement_c3: {
  label: Complement C3, group: immunology, unit: mg/dL, si_unit: g/L,
  limits: [0.01, 700], series_range: [3, 450], thresholds: [90, 180],
  loinc: [4485-9], omop: [3000620], mimic: [50890], cdisc: [C3]}
complement_c4: {
  label: Complement C4, group: immunology, unit: mg/dL, si_unit: g/L,
  limits: [0, 300], series_range: [0.9, 180], thresholds: [10, 40],
  loinc: [4498-2], omop: [3017766], mimic: [50891], cdisc: [C4]}
cd4_count: {
  label: CD4 T-cell count, group: immunology, unit: /uL, si_unit: 10^6/L,
  limits: [0, 200000], series_range: [0, 100000], thresholds: [500, 1500],
  names: [absolute cd4 count],
  loinc: [24467-3], omop: [3028167], mimic: [51131]}

# ------------------------------------------------------------------------------------------------------ tumor_markers

psa: {
  label: Prostate-specific antigen, group: tumor_markers, unit: ng/mL, si_unit: ug/L,
  limits: [0, 100000], series_range: [0, 50000], thresholds: [null, 4],
  names: [prostate specific antigen],
  loinc: [2857-1, 83112-3, 35741-8], omop: [3013603], mimic: [50974], cdisc: [PSA]}
cea: {
  label: Carcinoembryonic antigen, group: tumor_markers, unit: ng/mL, si_unit: ug/L,
  limits: [0, 500000], series_range: [0, 200000], thresholds: [null, 5],
  names: [carcinoembryonic antigen],
  loinc: [2039-6], omop: [3003785], mimic: [50900], cdisc: [CEA]}
afp: {
  label: Alpha-fetoprotein, group: tumor_markers, unit: ng/mL, si_unit: ug/L,
  limits: [0, 10000000], series_range: [0, 5000000], thresholds: [null, 9],
  names: [alpha-fetoprotein],
  loinc: [1834-1, 53962-7], omop: [3009306], mimic: [50864], cdisc: [AFP]}

# -------------------------------------------------------------------------------------------------------------- drugs
# Peaks, troughs and random levels are one analyte: one concentration, at different times after a dose.

vancomycin: {
  label: Vancomycin, group: drugs, unit: ug/mL, si_unit: mg/L, molar_mass: 1449.3,
  limits: [0, 500], series_range: [0, 250], thresholds: [10, 20],
  max_gap_hours: 24, max_gap_reason: Its half-life is 6 to 12 hours and a course can end on any day,
  loinc: [20578-1, 4092-3, 4090-7, 31012-8, 39797-6, 39796-8, 4091-5], omop: [3005715, 3018920, 3011461, 3010935],
  mimic: [51009], eicu: [vancomycin - trough, vancomycin - random]}
gentamicin: {
  label: Gentamicin, group: drugs, unit: ug/mL, si_unit: mg/L, molar_mass: 477.6,
  limits: [0, 300], series_range: [0, 100], thresholds: [null, 10],
  max_gap_hours: 12, max_gap_reason: Its half-life is 2 to 3 hours between doses 8 to 24 hours apart,
  loinc: [35668-3, 3665-7, 3663-2, 47109-4, 22747-0, 22746-2], omop: [3035510, 3016254, 3009917, 3003506],
  mimic: [50929], eicu: [gentamicin - trough, gentamicin - peak, gentamicin - random]}
tobramycin: {
  label: Tobramycin, group: drugs, unit: ug/mL, si_unit: mg/L, molar_mass: 467.5,
  limits: [0, 300], series_range: [0, 100], thresholds: [null, 10],
  max_gap_hours: 12, max_gap_reason: Its half-life is 2 to 3 hours between doses 8 to 24 hours apart,
  loinc: [35670-9, 4059-2, 4057-6, 50927-3, 22752-0, 22751-2, 4058-4], omop: [3035509, 3006638, 3004090],
  mimic: [50997], eicu: [tobramycin - trough, tobramycin - peak, tobramycin - random]}
amikacin: {
  label: Amikacin, group: drugs, unit: ug/mL, si_unit: mg/L, molar_mass: 585.6,
  limits: [0, 600], series_range: [0, 250], thresholds: [null, 30],
  max_gap_hours: 12, max_gap_reason: Its half-life is 2 to 3 hours between doses 8 to 24 hours apart,
  loinc: [35669-1], omop: [3036152], mimic: [50865], eicu: [amikacin - trough, amikacin - peak]}
tacrolimus: {
  label: Tacrolimus, group: drugs, unit: ng/mL, si_unit: ug/L, molar_mass: 804.0,
  limits: [0, 500], series_range: [0, 150], thresholds: [5, 15],
  max_gap_hours: 48, max_gap_reason: A trough settles within about two days of a change of dose,
  names: [fk506, tacrofk],
  loinc: [11253-2, 74097-7], omop: [3026250], mimic: [50986], eicu: [tacrolimus-fk506]}
cyclosporine: {
  label: Ciclosporin, group: drugs, unit: ng/mL, si_unit: ug/L, molar_mass: 1202.6,
  limits: [0, 15000], series_range: [0, 5000], thresholds: [100, 400],
  max_gap_hours: 48, max_gap_reason: A trough settles within about two days of a change of dose,
  names: [ciclosporin, cyclosporin],
  loinc: [3520-4, 55805-6], omop: [3010375], mimic: [50914]}
sirolimus: {
  label: Sirolimus, group: drugs, unit: ng/mL, si_unit: ug/L, molar_mass: 914.2,
  limits: [0, 500], series_range: [0, 150], thresholds: [4, 20],
  max_gap_hours: 120, max_gap_reason: Its half-life is about 60 hours,
  names: [rapamycin],
  loinc: [29247-4], omop: [3021374], mimic: [50978]}
# The total rises manyfold after antibody fragments are given.
digoxin: {
  label: Digoxin, group: drugs, unit: ng/mL, si_unit: nmol/L, molar_mass: 780.94,
  limits: [0, 300], series_range: [0, 100], thresholds: [0.5, 2],
  max_gap_hours: 72, max_gap_reason: Its half-life is 36 to 48 hours,
  loinc: [10535-3, 14698-5, 83093-5], omop: [3011335, 3027456], mimic: [50917], eicu: [digoxin]}
phenytoin: {
  label: Total phenytoin, group: drugs, unit: ug/mL, si_unit: umol/L, molar_mass: 252.27,
  limits: [0, 300], series_range: [0, 170], thresholds: [10, 20],
  max_gap_hours: 48, max_gap_reason: Its half-life is about a day,
  loinc: [3968-5, 14877-5], omop: [3022616, 3019779], mimic: [50967], eicu: [phenytoin], cdisc: [PHENYTN]}
valproate: {
  label: Valproate, group: drugs, unit: ug/mL, si_unit: umol/L, molar_mass: 144.21,
  limits: [0, 3500], series_range: [0, 2000], thresholds: [50, 100],
  max_gap_hours: 24, max_gap_reason: Its half-life is 10 to 17 hours,
  names: [valproic acid],
  loinc: [4086-5, 14946-8], omop: [3016201, 3009466], mimic: [51008], cdisc: [VALPRATE]}
carbamazepine: {
  label: Carbamazepine, group: drugs, unit: ug/mL, si_unit: umol/L, molar_mass: 236.27,
  limits: [0, 250], series_range: [0, 120], thresholds: [4, 12],
  max_gap_hours: 24, max_gap_reason: Its half-life is 10 to 17 hours,
  loinc: [3432-2, 14639-9], omop: [3028639, 3018980], mimic: [50899], eicu: [carbamazepine], cdisc: [CRBMZPN]}
phenobarbital: {
  label: Phenobarbital, group: drugs, unit: ug/mL, si_unit: umol/L, molar_mass: 232.24,
  limits: [0, 700], series_range: [0, 400], thresholds: [10, 40],
  max_gap_hours: 168, max_gap_reason: Its half-life is 3 to 5 days,
  loinc: [3948-7, 14874-2], omop: [3025411, 3009410], mimic: [50966], eicu: [phenobarbital], cdisc: [PHNBRBTL]}
lithium: {
  label: Lithium, group: drugs, unit: mmol/L, molar_mass: 6.94, valence: 1,
  limits: [0, 20], series_range: [0, 12], thresholds: [0.6, 1.2],
  max_gap_hours: 48, max_gap_reason: Its half-life is about a day,
  loinc: [14334-7, 3719-2], omop: [3024666, 3025696], mimic: [50957], eicu: [lithium], cdisc: [LITHIUM]}
theophylline: {
  label: Theophylline, group: drugs, unit: ug/mL, si_unit: umol/L, molar_mass: 180.16,
  limits: [0, 400], series_range: [0, 250], thresholds: [10, 20],
  max_gap_hours: 16, max_gap_reason: Its half-life is about 8 hours,
  loinc: [4049-3, 14915-3], omop: [3016072, 3018851], mimic: [50990], eicu: [theophylline], cdisc: [THEOPHYL]}
# The threshold is the level at which folinic acid rescue usually stops.
methotrexate: {
  label: Methotrexate, group: drugs, unit: umol/L, molar_mass: 454.44,
  limits: [0, 10000], series_range: [0, 3000], thresholds: [null, 0.1],
  max_gap_hours: 12, max_gap_reason: It falls tenfold or more a day after a high dose,
  loinc: [14836-1, 3793-7], omop: [3017115], mimic: [50961]}
acetaminophen: {
  label: Paracetamol, group: drugs, unit: ug/mL, si_unit: umol/L, molar_mass: 151.16,
  limits: [0, 2500], series_range: [0, 1700], thresholds: [null, 30],
  max_gap_hours: 6, max_gap_reason: Its half-life is 2 to 4 hours,
  names: [paracetamol],
  loinc: [3298-7, 14581-3], omop: [3002617, 3020485], mimic: [50856], eicu: [acetaminophen], cdisc: [ACETAMIN]}
salicylate: {
  label: Salicylate, group: drugs, unit: mg/dL, si_unit: mmol/L, molar_mass: 138.12,
  limits: [0, 300], series_range: [0, 220], thresholds: [null, 30],
  max_gap_hours: 12, max_gap_reason: Its half-life is 3 hours at a low dose and about 20 in an overdose,
  names: [salicylates],
  loinc: [4024-6, 14909-6], omop: [3000787, 3017950], mimic: [50981], eicu: [salicylate], cdisc: [SALCYLT]}
ethanol: {
  label: Ethanol, group: drugs, unit: mg/dL, si_unit: mmol/L, molar_mass: 46.07,
  limits: [0, 1700], series_range: [0, 1200], thresholds: [null, 10],
  max_gap_hours: 4, max_gap_reason: It falls by 15 to 20 mg/dL an hour,
  names: [blood alcohol],
  loinc: [5643-2, 5640-8, 14719-9, 15120-9], omop: [3012920, 3025643, 3020191], mimic: [50922], eicu: [ethanol],
  cdisc: [ETHANOL]}

# --------------------------------------------------------------------------------------------------- specimen_quality
# An analyser's own scales, which describe the sample. The thresholds are MIMIC's.

hemolysis_index: {
  label: Haemolysis index, group: specimen_quality, unit: null, conversions: {"[arb'U]/mL": 1},
  limits: [0, 10000], series_range: [0, 5000], thresholds: [null, 40],
  max_gap_hours: 0, max_gap_reason: It describes one specimen and not the patient,
  loinc: [46424-8], mimic: [50934], cdisc: [HEMOLYSI]}
icterus_index: {
  label: Icterus index, group: specimen_quality, unit: null, conversions: {"[arb'U]/mL": 1},
  limits: [0, 2000], series_range: [0, 1500], thresholds: [null, 10],
  max_gap_hours: 0, max_gap_reason: It describes one specimen and not the patient,
  loinc: [46426-3], mimic: [50947], cdisc: [ICTERUSI]}
lipemia_index: {
  label: Lipaemia index, group: specimen_quality, unit: null, conversions: {"[arb'U]/mL": 1},
  limits: [0, 10000], series_range: [0, 5000], thresholds: [null, 60],
  max_gap_hours: 0, max_gap_reason: It describes one specimen and not the patient,
  loinc: [46425-5], mimic: [51678], cdisc: [LIPEMIAI]}

# -------------------------------------------------------------------------------------------------------------- urine
# Concentrations in a spot sample follow intake, so most have no reference limits. Test-strip grades are omitted.

urine_sodium: {
  label: Urine sodium, group: urine, specimen: urine, unit: mmol/L, molar_mass: 22.990, valence: 1,
  limits: [0, 600], series_range: [0, 450], thresholds: [null, null],
  names: [urinary sodium, sodium urine],
  loinc: [2955-3], omop: [3003181], mimic: [51100], eicu: [urinary sodium]}
urine_potassium: {
  label: Urine potassium, group: urine, specimen: urine, unit: mmol/L, molar_mass: 39.098, valence: 1,
  limits: [0, 400], series_range: [0, 300], thresholds: [null, null],
  names: [urinary potassium, potassium urine],
  loinc: [2828-2], omop: [3016038], mimic: [51097]}
urine_chloride: {
  label: Urine chloride, group: urine, specimen: urine, unit: mmol/L, molar_mass: 35.453, valence: 1,
  limits: [0, 600], series_range: [0, 450], thresholds: [null, null],
  names: [urinary chloride, chloride urine],
  loinc: [2078-4], omop: [3007733], mimic: [51078]}
urine_creatinine: {
  label: Urine creatinine, group: urine, specimen: urine, unit: mg/dL, si_unit: mmol/L, molar_mass: 113.12217194570,
  limits: [0.01, 2000], series_range: [1, 1200], thresholds: [null, null],
  names: [urinary creatinine, creatinine urine],
  loinc: [2161-8, 14683-7, 35674-1], omop: [3017250, 3009508], mimic: [51082], eicu: [urinary creatinine]}
urine_albumin: {
  label: Urine albumin, group: urine, specimen: urine, unit: mg/dL, si_unit: mg/L,
  limits: [0, 10000], series_range: [0, 5000], thresholds: [null, 3],
  names: [urinary albumin, albumin urine],
  loinc: [14957-5, 1754-1], omop: [3000034], mimic: [51069]}
urine_albumin_creatinine_ratio: {
  label: Urine albumin to creatinine ratio, group: urine, specimen: urine, unit: mg/g, si_unit: mg/mmol,
  conversions: {mg/mmol: 8.840, g/mol: 8.840},
  limits: [0, 100000], series_range: [0, 50000], thresholds: [null, 30],
  names: [uacr],
  loinc: [14959-1, 14958-3, 9318-7, 30000-4], omop: [3034485, 3001802, 3002827, 3020682], mimic: [51070],
  cdisc: [ALBCREAT]}
# eICU labels it mOsm/L, where its hospitals say mOsm/kg.
urine_osmolality: {
  label: Urine osmolality, group: urine, specimen: urine, unit: mOsm/kg, si_unit: mmol/kg,
  conversions: {mmol/kg: 1, mOsm/kg H2O: 1, mosmol/kg: 1, mOsm/L: 1},
  limits: [10, 2000], series_range: [25, 1600], thresholds: [50, 1200],
  names: [urinary osmolality, osmolality urine],
  loinc: [2695-5], omop: [3026782], mimic: [51093], eicu: [urinary osmolality]}
# Contrast medium raises it far above the kidney's concentrating limit.
urine_specific_gravity: {
  label: Urine specific gravity, group: urine, specimen: urine, unit: null,
  limits: [0.99, 1.2], series_range: [0.99, 1.2], thresholds: [1.005, 1.03],
  names: [urinary specific gravity],
  loinc: [2965-2, 5811-5, 50562-8, 53326-5, 5810-7], omop: [3033543, 3000330], mimic: [51498],
  eicu: [urinary specific gravity], cdisc: [SPGRAV]}
