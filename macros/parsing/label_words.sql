{#- The tables by which parse_labels.sql reads a specimen and a status. The first row that matches counts.

    words  match as whole words anywhere in the text, in any case
    codes  match only as the whole text

    White space separates the entries, and an underscore the words of one entry. An entry is a regular expression. -#}

{#- `other` stands for a fluid that keeps its own name. Its words come before blood's, since cord blood, a donor's
    plasma and bloody drainage are not the patient's blood. The abbreviations are those of HL7, and of LOINC, which
    PCORnet uses. The numbers are SNOMED CT codes. -#}
{% macro get_specimen_words() -%}
    {{ return([
        {
            'fluid': 'urine',
            'words': 'urine urines urinary urinalysis urin urina orina harn sammelurin spontanurin ur_sed ur_24_h',
            'codes': 'u ur ua urc urns urt 122575003',
        },
        {'fluid': 'csf', 'words': 'csf spinal cerebrospinal liquor', 'codes': '258450006'},
        {
            'fluid': 'other',
            'words': '
                fluid fluids fld pleura pleural peritoneal peritoneum pericardial synovial amniotic ascites ascitic
                dialysate effluent drain drainage stool feces faeces fecal faecal marrow bone_mar cord umbilical
                bldco bldcoa bldcov fetus fetal foetal scalp donor bpu bld_control ser_control plas_control
                plasma_control ppp_control prp_control ppp_pool
            ',
        },
        {'fluid': 'blood', 'words': 'arterial artery arteriell art blda', 'codes': '122552005'},
        {
            'fluid': 'venous blood',
            'words': 'venous vein venös ven capillary kapillar bldv bldmv bldc fingerstick finger_stick heel_stick',
            'codes': 'mix mixed cap mvb 122555007',
        },
        {
            'fluid': 'blood',
            'words': '
                blood wholeblood blut vollblut sang sangre bld bldp wb serum sérum suero ser plasma plas ser_plas
                sr_pls ppp prp edta heparin heparinized heparinised citrate citrated fluoride sst pst top
            ',
            'codes': '
                s p b 119364003 119361006 119297000 258580003
                gold gold_tube lavender lavender_tube lav purple purple_tube pink pink_tube red red_tube tiger
                green green_tube light_green lt_green dark_green mint mint_green blue blue_tube light_blue lt_blue
                royal_blue gray gray_tube grey grey_tube
            ',
        },
        {'fluid': none, 'codes': 'unk unknown unspecified not_specified ni un ot xxx \\^patient \\^?specimen'},
    ]) }}
{%- endmacro %}


{#- A word does not count after one of `negations` and perhaps a filler, so "not yet corrected" is final. The codes are
    HL7's. -#}
{% macro get_status_words() -%}
    {{ return({
        'negations': 'no non not never un without',
        'negation_fillers': 'yet been in',
        'ranks': [
            {
                'rank': 0,
                'words': '
                    cancel canceled cancelled cancellation cancelation credited discontinued aborted
                    error errors errored erroneous in_error entered_in_error incorrect not_correct wrong
                    invalid invalidated not_valid delete deleted deletion void voided reject rejected rejection
                    withdraw withdrawn withdrawal retract retracted retraction not_done not_performed
                ',
                'codes': 'x d w',
            },
            {
                'rank': 3,
                'words': '
                    corrected correction amend amended amendment edit edited revised revision modified modify
                    append appended
                ',
                'codes': 'c a',
            },
            {
                'rank': 1,
                'words': '
                    prelim preliminary partial pending registered interim provisional in_process in_progress incomplete
                    not_final non_final not_yet_final not_finalized not_finalised unverified not_verified
                    not_yet_verified unvalidated not_validated unconfirmed not_confirmed
                ',
                'codes': 'p i r s',
            },
        ],
    }) }}
{%- endmacro %}
