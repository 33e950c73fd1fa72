/* `berthctl completion`: a script for bash, from the tables that --help uses. */
#include <stdio.h>
#include <string.h>

#include "cli/core/command.h"

/* The script splits the line itself, because COMP_WORDS also breaks at the colons of an address. */
static const char logic[] =
    "    local line=${COMP_LINE:0:COMP_POINT} words word command= option= choices\n"
    "    read -ra words <<<\"$line\"\n"
    "    [[ $line == *[[:space:]] ]] && words+=('')\n"
    "    for word in \"${words[@]:1:${#words[@]}-2}\"; do\n"
    "        if [[ $option ]]; then option=\n"
    "        elif [[ ${values[$word]+set} ]]; then option=$word\n"
    "        elif [[ ${follows[/$command$word/]+set} ]]; then command+=$word/\n"
    "        fi\n"
    "    done\n"
    "    word=${words[-1]}\n"
    "    [[ $word == --*=* ]] && option=${word%%=*}\n"
    "    if [[ $option ]]; then choices=${values[$option]-}\n"
    "    elif [[ $word == -* ]]; then choices=\"${options[/$command]-} $global\"\n"
    "    else choices=${follows[/$command]}\n"
    "    fi\n"
    "    case $choices in\n"
    "    FILE) compopt -o default 2>/dev/null; COMPREPLY=() ;;\n"
    "    DIR) compopt -o dirnames 2>/dev/null; COMPREPLY=() ;;\n"
    "    *) mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$2\") ;;\n"
    "    esac\n"
    "}\n"
    "complete -F _berthctl berthctl";

static void print_names(option_set set)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (options_include(set, id))
            printf("--%s ", option_specs[id].name);
    }
}

static void print_values(void)
{
    for (const struct option_spec *spec = option_specs; spec < option_specs + OPTION_COUNT;
         spec++) {
        if (!spec->value_name)
            continue;
        bool is_path =
            strcmp(spec->value_name, "FILE") == 0 || strcmp(spec->value_name, "DIR") == 0;
        printf("    values[--%s]='%s'\n", spec->name, is_path ? spec->value_name : spec->choices ?: "");
    }
}

static void print_group(const struct command_group *group)
{
    printf("    follows[/]+='%s '\n", group->name);
    for (size_t i = 0; i < group->count; i++) {
        const struct command *command = &group->commands[i];
        const char *verb = command->verb ?: "", *slash = command->verb ? "/" : "";
        if (command->verb)
            printf("    follows[/%s/]+='%s '\n", group->name, verb);
        bool takes_path = command->operand && strstr(command->operand, "PATH");
        printf("    follows[/%s/%s%s]='%s'\n", group->name, verb, slash, takes_path ? "FILE" : "");
        printf("    options[/%s/%s%s]='", group->name, verb, slash);
        print_names(command->required | command->optional);
        puts("'");
    }
}

static int print_completion(struct invocation *call)
{
    printf("# Made by `berthctl completion`.\n_berthctl() {\n"
           "    local -A follows=() options=() values=()\n    local global='");
    print_names(GLOBAL_OPTIONS);
    puts("'");
    print_values();
    for (const struct command_group *const *group = call->groups; *group; group++)
        print_group(*group);
    puts(logic);
    return 0;
}

static const struct command command = {.summary = "Prints the completion script for bash.",
                                       .details = "To use it: source <(berthctl completion)",
                                       .offline = true,
                                       .run = print_completion};

const struct command_group completion_group = {"completion", "print the completion for bash",
                                               &command, 1};
