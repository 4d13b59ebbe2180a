#include <errno.h>
#include <math.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

int command_trim(Arguments *arguments, Error *error) {
    json_auto_t *answer = NULL;
    int r = client_ask("POST", client_job_path(arguments->words[0], "/trim").text, NULL, &answer, error);
    if (r < 0)
        return r;
    if (isnan(json_get_number(answer, "returned_bytes")))
        return error_set(error, -ETIMEDOUT, "the job did not answer; it may be in a long call that holds the GIL");
    if (arguments->json)
        output_json(stdout, answer);
    else
        printf("%s of freed heap went back to the system.\n", output_size(answer, "returned_bytes").text);
    return EXIT_SUCCESS;
}
